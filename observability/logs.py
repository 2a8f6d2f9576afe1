"""Reads a stack's log files as flat ECS documents, whichever program wrote them."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

import orjson

Document = dict[str, Any]

LogLevel = Literal["debug", "info", "warning", "error"]
LEVELS: tuple[str, ...] = get_args(LogLevel)
TAIL_BYTES = 96 * 1024
FIELDS: dict[str, type] = {
    **dict.fromkeys(("@timestamp", "message", "log.level", "client.ip", "event.outcome"), str),
    **dict.fromkeys(("service.name", "service.node.name", "service.version", "service.target.name"), str),
    **dict.fromkeys(("trace.id", "span.id", "parent.id", "error.type", "error.message", "error.stack_trace"), str),
    **dict.fromkeys(("event.duration", "http.response.status_code"), int),
}
"""The stack writes these ECS fields, with values of these types."""

# Postgres, Redis, nginx's error log. All three run with TZ=UTC.
_NATIVE = (
    (
        re.compile(r"(?P<at>[\d-]{10} [\d:.]{12}) \w+ \[\d+\] (?P<text>(?:\S*@.*? )?(?P<level>[A-Z]+):  .*)"),
        "%Y-%m-%d %H:%M:%S.%f",
    ),
    (
        re.compile(r"\d+:\w (?P<at>\d\d \w{3} \d{4} [\d:.]{12}) (?P<level>[.*#-]) (?P<text>.*)"),
        "%d %b %Y %H:%M:%S.%f",
    ),
    (
        re.compile(r"(?P<at>[\d/]{10} [\d:]{8}) \[(?P<level>\w+)\] \d+#\d+: (?:\*\d+ )?(?P<text>.*)"),
        "%Y/%m/%d %H:%M:%S",
    ),
)
_NATIVE_LEVELS = {
    **dict.fromkeys(("ERROR", "FATAL", "PANIC", "error", "crit", "alert", "emerg"), "error"),
    **dict.fromkeys(("WARNING", "warn", "#"), "warning"),
}


def service_of(instance: str) -> str:
    """Returns the service that a log's name stands for. A service whose name holds a hyphen numbers its instances."""
    numbered = re.fullmatch(r"(.+)-\d+", instance)
    return numbered[1] if numbered else instance.partition("-")[0]


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _own_fields(line: bytes) -> Document | None:
    """Returns the fields of a line if it is a valid ECS document. Anyone who can reach a log can write a bad one."""
    try:
        fields = orjson.loads(line)
        if not isinstance(fields, dict) or "message" not in fields:
            return None
        if isinstance(at := fields.get("@timestamp"), float):  # nginx can write milliseconds only as a number.
            fields["@timestamp"] = timestamp(datetime.fromtimestamp(at, UTC))
        elif "@timestamp" in fields and not datetime.fromisoformat(fields["@timestamp"]).tzinfo:
            return None
    except (ValueError, TypeError, OverflowError, OSError):
        return None
    for name, value in fields.items():
        if type(value) is not FIELDS.get(name, type(value)):
            return None
    return None if "span.id" in fields and "event.duration" not in fields else fields


def parse_line(line: bytes, instance: str, earlier: str) -> Document:
    """Parses a line of an instance's log. A line with no time of its own takes ``earlier``, that of the line before."""
    document: Document = {"@timestamp": earlier, "log.level": "info"}
    document |= {"service.name": service_of(instance), "service.node.name": instance}
    if fields := _own_fields(line):
        return document | fields
    document["message"] = text = line.decode(errors="replace").rstrip()
    for pattern, time_format in _NATIVE:
        if match := pattern.match(text):
            with contextlib.suppress(ValueError):
                document["@timestamp"] = timestamp(datetime.strptime(match["at"], time_format).replace(tzinfo=UTC))
            document["log.level"] = _NATIVE_LEVELS.get(match["level"], "info")
            document["message"] = match["text"]
            break
    return document


def parse_lines(lines: Iterable[bytes], instance: str, earlier: str) -> Iterator[Document]:
    for line in lines:
        if line.strip():
            document = parse_line(line, instance, earlier)
            earlier = document["@timestamp"]
            yield document


def last_lines(file: int, max_bytes: int, start: int = 0) -> tuple[bytes, int]:
    """Returns the bytes after ``start`` and the position of their end. Beyond ``max_bytes``, the oldest lines go."""
    size = os.fstat(file).st_size
    begin = max(start, size - max_bytes)
    text = os.pread(file, max(0, size - begin), begin)
    end = begin + len(text)
    if begin > start:
        text = text.partition(b"\n")[2]
    return text, end


def end_of(path: Path, max_bytes: int) -> bytes:
    with path.open("rb") as file:
        return last_lines(file.fileno(), max_bytes)[0]


def tail(path: Path, max_bytes: int = TAIL_BYTES, levels: Sequence[str] = LEVELS) -> Iterator[Document]:
    """Yields the whole lines of those levels among a log file's last bytes, oldest first."""
    lines = end_of(path, max_bytes).split(b"\n")[:-1]
    earlier = timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
    return (document for document in parse_lines(lines, path.stem, earlier) if document["log.level"] in levels)


def log_files(folder: Path, service: str | None = None) -> list[Path]:
    """Returns the logs of one service's instances, or of all."""
    paths = [path for path in folder.glob("*.log") if service in (None, service_of(path.stem))]
    return [path for path in paths if path.is_file() and not path.is_symlink()]


def read_logs(
    folder: Path, service: str | None = None, max_bytes: int = TAIL_BYTES, levels: Sequence[str] = LEVELS
) -> list[Document]:
    """Returns the recent lines of one service, or of all, oldest first."""
    documents = [document for path in log_files(folder, service) for document in tail(path, max_bytes, levels)]
    return sorted(documents, key=lambda document: document["@timestamp"])
