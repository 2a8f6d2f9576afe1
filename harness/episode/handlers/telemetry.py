"""Looking at logs, metrics, traces and alerts."""

import re

from warroom.harness.episode.responder import Responder
from warroom.harness.errors import Refused
from warroom.harness.language.columns import searched_for, shortened, table
from warroom.harness.records.observation import PAGER_SIGNALS
from warroom.harness.target import Result, Target
from warroom.observability.logs import LEVELS, TAIL_BYTES, Document, log_files, read_logs
from warroom.observability.traces import waterfall

MAX_LOG_LINES = 20
MAX_FIELD_CHARS = 600
FRAMES_SHOWN = 2
MAX_METRICS_ACROSS_SERVICES = 3
_SHOWN = ("@timestamp", "log.level", "service.node.name", "message", "trace.id", "error.stack_trace")


def _fold(documents: list[Document]) -> list[Document]:
    """Returns the newest of each run of lines that differ only in their numbers, with a count."""
    alike: dict[tuple[str, ...], Document] = {}
    for document in documents:
        # In a complaint, a client's address is no mere number.
        numbers = r"\d+" if document["log.level"] in ("debug", "info") else r"(?<![\d.])\d+(?![\d.])"
        shape = re.sub(numbers, "", str(document["message"]))
        key = (document["service.node.name"], document["log.level"], shape)
        count = alike.pop(key)["count"] + 1 if key in alike else 1
        alike[key] = {name: document[name] for name in _SHOWN if document.get(name)} | {"count": count}
    return list(alike.values())


def _search(target: Target, service: str, level: str, text: str, max_bytes: int) -> list[Document]:
    documents = read_logs(target.logs.path, service, max_bytes, LEVELS[LEVELS.index(level) :])
    if text := text.lower():
        documents = [each for each in documents if _contains(target, each, text)]
    return _fold(documents)


def _contains(target: Target, document: Document, text: str) -> bool:
    searched = f"{document['message']} {document.get('trace.id', '')} {document.get('error.stack_trace', '')}"
    return text == document["service.node.name"] or text in target.as_seen(searched).lower()


def _as_shown(target: Target, documents: list[Document]) -> list[Document]:
    """Returns as many of the newest lines as are shown, as a responder sees them. Trouble is kept first."""
    kept = sorted(documents, key=lambda document: document["log.level"] in ("warning", "error"))[-MAX_LOG_LINES:]
    return [
        {
            name: shortened(target.as_seen(value), MAX_FIELD_CHARS) if isinstance(value, str) else value
            for name, value in document.items()
        }
        for document in sorted(kept, key=lambda document: document["@timestamp"])
    ]


def matching_lines(target: Target, service: str, level: str, text: str, max_bytes: int = TAIL_BYTES) -> list[Document]:
    """Returns a service's recent lines of that level or worse which hold the text, as a responder sees them."""
    return _as_shown(target, _search(target, service, level, text, max_bytes))


async def query_logs(responder: Responder, service: str, level: str = "info", text: str = "") -> Result:
    target = responder.target
    found = _search(target, service, level, text, TAIL_BYTES)
    shown = _as_shown(target, found)
    responder.seen_logs.pop(service, None)
    responder.seen_logs[service] = shown
    lines = []
    if any(path.stat().st_size > TAIL_BYTES for path in log_files(target.logs.path, service)):
        lines.append(f"[only the last {TAIL_BYTES >> 10} KB of each log was read; grep TEXT PATH reads further back]")
    if len(shown) < len(found):
        lines.append(f"[{len(found) - len(shown)} more lines left out; a LEVEL or a TEXT narrows the search]")
    if not found:
        holding = f" and holds {searched_for(text)}" if text else ""
        lines.append(f"No recent line of {service} is of level {level} or worse{holding}.")
    for each in shown:
        repeats = f" (x{each['count']})" if each["count"] > 1 else ""
        trace = f" trace={each['trace.id']}" if "trace.id" in each and each["log.level"] != "info" else ""
        head = f"{each['@timestamp'][11:23]} {each['log.level'].upper()} {each['service.node.name']}"
        lines.append(f"{head} {each.get('message', '')}{repeats}{trace}")
        frames = each.get("error.stack_trace", "").splitlines()
        if len(frames) > FRAMES_SHOWN:
            lines.append(f"  [{len(frames) - FRAMES_SHOWN} outer frames left out]")
        lines += frames[-FRAMES_SHOWN:]
    return Result("\n".join(lines), data={"lines": shown})


def _series(responder: Responder, service: str, name: str) -> str:
    values = [each.signals[service].get(name) for each in responder.target.measurements]
    return " ".join("-" if value is None else f"{round(value, 2):g}" for value in values)


def _overview(responder: Responder) -> str:
    """Returns the pager's signals of every service, and the names of the others. No one look shows them all."""
    lines = []
    for service, figures in responder.target.latest.signals.items():
        shown = [f"{responder.drift.name(name)}={figures[name]:g}" for name in PAGER_SIGNALS if name in figures]
        others = ", ".join(name for name in figures if name not in PAGER_SIGNALS)
        lines.append(f"{service}: {' '.join((*shown, f'(also has: {others})'))}")
    return "\n".join((*lines, "Name a service for all its signals over the last ticks, or a signal for every service."))


async def query_metrics(responder: Responder, service: str | None = None, metric: str = "") -> Result:
    if service is None and not metric:
        return Result(_overview(responder))
    latest, drift = responder.target.latest.signals, responder.drift
    known = [(each, name) for each in latest if service in (None, each) for name in latest[each]]
    chosen = [(each, name) for each, name in known if metric.lower() in drift.name(name)]
    if not chosen:
        names = ", ".join(sorted({drift.name(name) for _, name in known}))
        if service:
            raise Refused(f"unknown metric {metric[:50]!r}; choose from: {names}")
        raise Refused(f"unknown service or metric {metric[:50]!r}; choose from: {', '.join(latest)}, {names}")
    matching = sorted({drift.name(name) for _, name in chosen})
    if service is None and len(matching) > MAX_METRICS_ACROSS_SERVICES:
        raise Refused(f"{metric[:50]!r} fits many metrics; name a service too, or choose from: {', '.join(matching)}")
    rows = [(each, drift.name(name), _series(responder, each, name)) for each, name in chosen]
    output = table(("service", "metric", "last ticks, newest last"), rows)
    if service in responder.target.topology.deployable and not metric:
        columns = ("requests", "errors", "rejections", "latency_ms")
        instances = []
        for each in responder.target.instances(service):
            figures = responder.target.latest.instance_signals.get(each.name)
            values = [f"{round(figures[name], 1):g}" if figures else "-" for name in columns]
            instances.append((each.name, "up" if figures else "down", each.version, each.weight, *values))
        output += "\n\n" + table(("instance", "state", "version", "weight", *map(drift.name, columns)), instances)
    return Result(output)


async def trace_request(responder: Responder, service: str | None = None, trace_id: str = "") -> Result:
    documents = [each for each in read_logs(responder.target.logs.path) if each.get("trace.id")]
    entry = responder.target.topology.entry
    if not trace_id:
        # The workers' turns are traces too, but of no customer.
        services = [service] if service else [entry.name, *entry.calls]
        own = [each for each in documents if {each["service.name"], each.get("service.target.name")} & set(services)]
        failed = [each for each in own if each["log.level"] == "error" or each.get("event.outcome") == "failure"]
        if not own:
            return Result(f"No recent request has reached {service or f'the {entry.name}'}.")
        trace_id = (failed or own)[-1]["trace.id"]
    if lines := [each for each in documents if each["trace.id"] == trace_id.lower()]:
        return Result(f"trace {trace_id}\n{waterfall(lines, entry.name)}", data={"trace_id": trace_id.lower()})
    raise Refused(f"no recent request has the trace id {trace_id[:50]!r}; leave it out to get the newest failure")


async def inspect_alert(responder: Responder, alert_id: str) -> Result:
    alerts = responder.target.latest.alerts
    if matching := [each for each in alerts if alert_id.lower() in (each.alert_id.lower(), each.name.lower())]:
        signals = {rule.name: rule.signal for rule in responder.target.topology.alert_rules}
        return Result(
            "\n".join(
                f"{each.alert_id} ({each.severity}): {each.message}\n"
                f"last ticks, newest last: {_series(responder, each.service, signals[each.name])}"
                for each in matching
            )
        )
    firing = ", ".join(alert.alert_id for alert in alerts) or "none"
    raise Refused(f"no alert {alert_id[:50]!r} is firing; choose from: {firing}")
