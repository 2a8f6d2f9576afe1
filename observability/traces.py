"""Traces, put together from the log lines that are spans."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from warroom.observability.logs import Document


@dataclass(frozen=True)
class Span:
    span_id: str
    parent_id: str | None
    service: str
    name: str
    start_ms: float
    """The start is counted from the Unix epoch."""
    duration_ms: float
    failed: bool
    depth: int


def by_trace(documents: Iterable[Document]) -> dict[str, list[Document]]:
    """Returns the lines of each trace, in the order that the traces first appear."""
    lines = defaultdict(list)
    for document in documents:
        if trace_id := document.get("trace.id"):
            lines[trace_id].append(document)
    return lines


def spans(documents: Iterable[Document]) -> list[Span]:
    """Returns the spans among one trace's lines: parents before their children, siblings in the order they began."""
    lines = {each["span.id"]: each for each in documents if "span.id" in each}
    children: dict[str | None, list[Document]] = defaultdict(list)
    for line in sorted(lines.values(), key=_start_ms):
        children[line.get("parent.id") if line.get("parent.id") in lines else None].append(line)

    def walk(parent: str | None, depth: int) -> Iterator[Span]:
        for line in children[parent]:
            service = line.get("service.target.name") or line.get("service.node.name") or line.get("service.name", "")
            duration_ms, failed = line["event.duration"] / 1e6, line.get("event.outcome") == "failure"
            name = line.get("message", "")
            yield Span(line["span.id"], parent, service, name, _start_ms(line), duration_ms, failed, depth)
            yield from walk(line["span.id"], depth + 1)

    return list(walk(None, 0))


def _start_ms(line: Document) -> float:
    """Returns when a span began. Its line is written when it ends."""
    return float(datetime.fromisoformat(line["@timestamp"]).timestamp() * 1000 - line["event.duration"] / 1e6)


def waterfall(documents: list[Document], entry: str) -> str:
    """Draws one trace as text, under the lines of the service at which the request entered."""
    rows = [f"{entry}: {each['message']}" for each in documents if each["service.name"] == entry]
    for span in spans(documents):
        indent = "  " * (span.depth + 1)
        failed = ", failed" if span.failed else ""
        rows.append(f"{indent}{span.service}: {span.name} [{span.duration_ms:.1f} ms{failed}]")
    return "\n".join(rows)
