"""What the look actions show, as data for the page's panels."""

import asyncio
import dataclasses
from typing import Any, Literal

from pydantic import BaseModel, Field

from warroom.harness.episode.episode import Episode
from warroom.harness.episode.handlers.telemetry import matching_lines
from warroom.harness.errors import Refused
from warroom.harness.language.action import Action
from warroom.harness.language.declarations import ActionType
from warroom.harness.target import Result, Target
from warroom.observability.logs import TAIL_BYTES, Document, LogLevel, end_of, parse_line, read_logs
from warroom.observability.traces import spans

Panel = dict[str, Any]
SEARCH_BYTES = 2 * 2**20
"""A search reads this far back in each log, since a live stack fills the usual tail faster than people read."""
MAX_TRACES = 12
ENTRY_LINES_AMONG_ALL = 3


class Look(BaseModel):
    panel: Literal["logs", "traces", "changes", "diff", "provider", "handbook"]
    service: str | None = Field(None, max_length=100)
    level: LogLevel = "info"
    text: str = Field("", max_length=200)
    trace_id: str = Field("", pattern=r"^([0-9a-fA-F]{32})?$")
    version: str = Field("", max_length=50)
    path: str = Field("", max_length=500)

    def fields(self) -> dict[str, str]:
        """Returns the fields of the action that shows the same as this look."""
        action_type, *names = {
            "logs": (ActionType.QUERY_LOGS, "service", "level", "text"),
            "traces": (ActionType.TRACE_REQUEST, "service", "trace_id"),
            "changes": (ActionType.LIST_CHANGES, "service"),
            "diff": (ActionType.LIST_CHANGES, "service", "version"),
            "provider": (ActionType.CALL_PROVIDER, "method", "path"),
            "handbook": (ActionType.READ_FILE, "path"),
        }[self.panel]
        given = self.model_dump() | {"method": "GET"}
        return {"action_type": str(action_type)} | {name: given[name] for name in names if given[name]}

    def action(self, episode: Episode) -> Action:
        """Returns that action, which is what a step-by-step drill pays for."""
        if self.panel == "handbook" and self.path not in episode.target.topology.handbook:
            raise Refused(f"the handbook has no page {self.path[:50]!r}")
        return episode.action_model.parse(self.fields())


async def free_look(episode: Episode, look: Look) -> Panel:
    """Fills a panel of a live drill, with no tick and no step. Logs and traces reach further back than an action's."""
    target = episode.target
    if look.panel not in ("logs", "traces"):
        action = look.action(episode)
        result = await episode.look(action)
        if result.error:
            raise Refused(result.error)
        panel = panel_of(episode, action, result)
        assert panel
        return panel
    if look.service and look.service not in target.topology.by_name:
        raise Refused(f"unknown service {look.service!r}; choose from: {', '.join(target.topology.by_name)}")
    try:
        return await asyncio.to_thread(_search if look.panel == "logs" else _traces, target, look)
    except FileNotFoundError:
        raise Refused("the logs moved while they were read; look again") from None


def panel_of(episode: Episode, action: Action, result: Result) -> Panel | None:
    """Returns the panel for a look that was just taken, if it has one."""
    match action.action_type:
        case ActionType.QUERY_LOGS:
            return {"panel": "logs", **result.data}
        case ActionType.TRACE_REQUEST:
            trace_id = result.data.get("trace_id")
            return {"panel": "traces", "trace": _trace(episode.target, trace_id) if trace_id else None}
        case ActionType.LIST_CHANGES:
            return _changes_or_diff(episode, action, result)
        case ActionType.CALL_PROVIDER if action.method == "GET":
            return {"panel": "provider", "path": action.path, **result.data}
        case ActionType.READ_FILE if action.path in episode.target.topology.handbook and not action.text:
            return {"panel": "handbook", "path": action.path, "text": result.output}
    return None


def _search(target: Target, look: Look) -> Panel:
    reach = SEARCH_BYTES if look.service or look.text else TAIL_BYTES
    services = [look.service] if look.service else list(target.topology.by_name)
    lines: list[Document] = []
    for service in services:
        found = matching_lines(target, service, look.level, look.text, reach)
        if service == target.topology.entry.name and not (look.service or look.text):
            # The entry has a line for each client, and they would bury all the others.
            found = sorted(found, key=lambda line: ("trace.id" not in line, line["count"]))[-ENTRY_LINES_AMONG_ALL:]
        lines += found
    return {"panel": "logs", "lines": sorted(lines, key=lambda line: line["@timestamp"])}


def _traces(target: Target, look: Look) -> Panel:
    """Returns the newest requests, failures first, and the spans of one."""
    entry = target.topology.entry
    ours = {look.service} if look.service else set(entry.calls or [entry.name])
    newest = {
        each["trace.id"]: {
            "trace_id": each["trace.id"],
            "at": each["@timestamp"],
            "name": target.as_seen(each["message"])[:200],
            "duration_ms": each["event.duration"] / 1e6,
            "failed": each.get("event.outcome") == "failure",
        }
        for each in read_logs(target.logs.path)
        if each.get("trace.id") and "event.duration" in each
        if ours & {each["service.name"], each.get("service.target.name")}
    }
    recent = sorted(newest.values(), key=lambda each: (each["failed"], each["at"]), reverse=True)
    failed = [each for each in recent if each["failed"]][: MAX_TRACES * 2 // 3]
    recent = (failed + [each for each in recent if not each["failed"]])[:MAX_TRACES]
    trace_id = look.trace_id.lower() or (recent[0]["trace_id"] if recent else "")
    return {"panel": "traces", "recent": recent, "trace": _trace(target, trace_id) if trace_id else None}


def _trace(target: Target, trace_id: str) -> Panel:
    entry = target.topology.entry.name
    documents: list[Document] = []
    for path in target.logs.path.glob("*.log"):
        if path.is_file() and not path.is_symlink():
            lines = [line for line in end_of(path, SEARCH_BYTES).splitlines() if trace_id.encode() in line]
            documents += [each for line in lines if (each := parse_line(line, path.stem, "")).get("trace.id")]
    return {
        "trace_id": trace_id,
        "entry": entry,
        "entered": [target.as_seen(each["message"]) for each in documents if each["service.name"] == entry],
        "spans": [dataclasses.asdict(span) | {"name": target.as_seen(span.name)[:600]} for span in spans(documents)],
    }


def _changes_or_diff(episode: Episode, action: Action, result: Result) -> Panel:
    if action.version:
        return {"panel": "diff", **result.data}
    changes = [
        each
        | {
            "minutes_before_page": (episode.paged_at_s - each["at_s"]) // 60,
            "summary": episode.target.as_seen(each["summary"]),
        }
        for each in result.data["changes"]
    ]
    return {"panel": "changes", "changes": changes, "jobs": result.data["jobs"]}
