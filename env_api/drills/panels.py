"""What the look actions show, as data for the page's panels."""

import asyncio
import dataclasses
from typing import Any, Literal

from pydantic import BaseModel, Field

from warroom.harness.actions.model import Action
from warroom.harness.actions.operations import list_changes
from warroom.harness.actions.scene import Scene
from warroom.harness.actions.table import ActionType
from warroom.harness.actions.telemetry import matching_lines
from warroom.harness.errors import Refused
from warroom.harness.files import Files
from warroom.observability.logs import TAIL_BYTES, Document, LogLevel, end_of, parse_line, read_logs
from warroom.observability.traces import spans
from warroom.services.layout import LOG_FOLDER, ServiceName

Panel = dict[str, Any]
SEARCH_BYTES = 2 * 2**20
"""A live stack fills the usual tail of a log in seconds, and people read more slowly than that."""
MAX_TRACES = 12
EDGE_LINES_AMONG_ALL = 3


class Look(BaseModel):
    panel: Literal["logs", "traces", "changes", "diff"]
    service: ServiceName | None = None
    level: LogLevel = "info"
    text: str = Field("", max_length=200)
    trace_id: str = Field("", pattern=r"^([0-9a-fA-F]{32})?$")
    version: str = Field("", max_length=50)

    def action(self) -> Action:
        """The action that shows the same, which is what a step-by-step drill pays for."""
        action_type, *names = {
            "logs": (ActionType.QUERY_LOGS, "service", "level", "text"),
            "traces": (ActionType.TRACE_REQUEST, "service", "trace_id"),
            "changes": (ActionType.LIST_CHANGES, "service"),
            "diff": (ActionType.LIST_CHANGES, "service", "version"),
        }[self.panel]
        return Action.parse({"action_type": action_type} | {name: getattr(self, name) or None for name in names})


async def free_look(scene: Scene, look: Look, paged_at_s: int) -> Panel:
    """For a live drill: it plays no tick and leaves no step."""
    files = scene.stack.files
    try:
        if look.panel == "logs":
            return await asyncio.to_thread(_search, files, look)
        if look.panel == "traces":
            return await asyncio.to_thread(_traces, files, look)
    except FileNotFoundError:
        raise Refused("the logs moved while they were read; look again") from None
    if look.panel == "changes":
        return _changes(scene, look.service, paged_at_s)
    return _diff(look.service, files.as_seen((await list_changes(scene, look.service, look.version)).output))


def panel_of(scene: Scene, action: Action, output: str, paged_at_s: int) -> Panel | None:
    """The data behind the output of a look that was just taken."""
    match action.action_type:
        case ActionType.QUERY_LOGS if action.service:
            return {"panel": "logs", "lines": scene.seen_logs[action.service]}
        case ActionType.TRACE_REQUEST:
            found = output.startswith("trace ")
            return {"panel": "traces", "trace": _trace(scene.stack.files, output.split()[1]) if found else None}
        case ActionType.LIST_CHANGES if action.version:
            return _diff(action.service, output)
        case ActionType.LIST_CHANGES:
            return _changes(scene, action.service, paged_at_s)
    return None


def _search(files: Files, look: Look) -> Panel:
    reach = SEARCH_BYTES if look.service or look.text else TAIL_BYTES
    services = [look.service] if look.service else list(ServiceName)
    lines: list[Document] = []
    for service in services:
        found = matching_lines(files, service, look.level, look.text, reach)
        if service is ServiceName.EDGE and not (look.service or look.text):
            # The edge has a line for each client, and they would bury all the others.
            found = sorted(found, key=lambda line: ("trace.id" not in line, line["count"]))[-EDGE_LINES_AMONG_ALL:]
        lines += found
    return {"panel": "logs", "lines": sorted(lines, key=lambda line: line["@timestamp"])}


def _traces(files: Files, look: Look) -> Panel:
    """The newest requests, failures first, and the spans of one."""
    ours = {look.service or ServiceName.GATEWAY}
    newest = {
        each["trace.id"]: {
            "trace_id": each["trace.id"],
            "at": each["@timestamp"],
            "name": files.as_seen(each["message"])[:200],
            "duration_ms": each["event.duration"] / 1e6,
            "failed": each.get("event.outcome") == "failure",
        }
        for each in read_logs(files.path(LOG_FOLDER))
        if each.get("trace.id") and "event.duration" in each
        if ours & {each["service.name"], each.get("service.target.name")}
    }
    recent = sorted(newest.values(), key=lambda each: (each["failed"], each["at"]), reverse=True)
    failed = [each for each in recent if each["failed"]][: MAX_TRACES * 2 // 3]
    recent = (failed + [each for each in recent if not each["failed"]])[:MAX_TRACES]
    trace_id = look.trace_id.lower() or (recent[0]["trace_id"] if recent else "")
    return {"panel": "traces", "recent": recent, "trace": _trace(files, trace_id) if trace_id else None}


def _trace(files: Files, trace_id: str) -> Panel:
    documents: list[Document] = []
    for path in files.path(LOG_FOLDER).glob("*.log"):
        if path.is_file() and not path.is_symlink():
            lines = [line for line in end_of(path, SEARCH_BYTES).splitlines() if trace_id.encode() in line]
            documents += [each for line in lines if (each := parse_line(line, path.stem, "")).get("trace.id")]
    return {
        "trace_id": trace_id,
        "edge": [files.as_seen(each["message"]) for each in documents if each["service.name"] == "edge"],
        "spans": [dataclasses.asdict(span) | {"name": files.as_seen(span.name)[:600]} for span in spans(documents)],
    }


def _changes(scene: Scene, service: ServiceName | None, paged_at_s: int) -> Panel:
    stack = scene.stack
    changes = [
        {
            "minutes_before_page": (paged_at_s - each.at_s) // 60,
            "kind": each.kind,
            "service": each.service,
            "version": each.version,
            "summary": stack.files.as_seen(each.summary),
        }
        for each in reversed(stack.changes)
        if service in (None, each.service)
    ]
    jobs = [
        {"name": name, "minutes": period_s // 60, "paused": name in stack.jobs.paused}
        for name, period_s in sorted(stack.jobs.periods_s.items())
        if service in (None, ServiceName.WORKER)
    ]
    return {"panel": "changes", "changes": changes, "jobs": jobs}


def _diff(service: ServiceName | None, output: str) -> Panel:
    title, _, diff = output.partition("\n")
    owner, before, arrow = [*title.split(), "", ""][:3]
    parent = before if arrow == "->" else None
    return {"panel": "diff", "service": service or owner, "parent": parent, "title": title, "diff": diff}
