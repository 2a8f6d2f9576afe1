"""The war room's page and the routes behind it. A drill's key travels in a header, so that no access log holds it."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Depends, FastAPI, Header, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from pydantic_core import to_json
from starlette.types import Scope

from warroom.env_api.drills.completion import complete
from warroom.env_api.drills.debrief import debrief, frames
from warroom.env_api.drills.drill import danger
from warroom.env_api.drills.panels import Look
from warroom.env_api.drills.postmortem import postmortem
from warroom.env_api.drills.records import Record, Records
from warroom.env_api.drills.rooms import Room, Rooms, Start
from warroom.env_api.drills.service_map import service_map
from warroom.env_api.drills.watching import Watching
from warroom.env_api.hosting.sessions import Sessions
from warroom.faults.application import Application
from warroom.harness.episode.episode import MAX_ACTIONS
from warroom.harness.episode.handlers.incident import MAX_FILED
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.language.console import commands, line_of
from warroom.harness.language.declarations import MAX_TEXT_CHARS
from warroom.harness.records.history import History
from warroom.harness.records.saving import parse

STATIC = Path(str(files("warroom.env_api.drills") / "static"))
MAX_NAME_CHARS = 40
HEADERS = {
    # A Hugging Face Space shows the page in a frame.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self' https://huggingface.co; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
Since = Annotated[int, Query(ge=0)]


class Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


@dataclasses.dataclass
class Visitor:
    room: Room
    who: str
    facilitator: bool


def _catalogue(sessions: Sessions) -> dict[str, Any]:
    application, topology = sessions.application, sessions.application.topology
    links = {
        name: os.environ.get(f"{name.upper()}_PUBLIC_URL") or os.environ.get(f"{name.upper()}_URL") or ""
        for name in ("Kibana", "Prometheus")
    }
    session = sessions.standing.session if sessions.standing else None
    return {
        "tasks": [
            task.model_dump(include={"task_id", "description", "tier", "max_steps", "draw", "draw_up_to"})
            for task in application.tasks().values()
        ],
        "causes": [
            {"name": name, "family": fault.family.title, "summary": fault.summary()}
            for name, fault in application.faults().items()
        ],
        "places": [{"name": kind.name, "form": kind.form, "meaning": kind.meaning} for kind in topology.place_kinds],
        "commands": [
            {"usage": spec.usage, "kind": spec.kind, "summary": spec.summary} for spec in commands(topology).values()
        ],
        "title": topology.title,
        "services": service_map(topology),
        "charted": topology.charts,
        # An address with a password in it is the server's business.
        "links": {name: url for name, url in links.items() if url.startswith("http") and "@" not in url},
        "standing": {"broken": session.running and session.episode.live} if session else None,
    }


def _drill_routes(rooms: Rooms) -> APIRouter:
    router = APIRouter()

    async def find_visitor(
        x_drill_key: Annotated[str, Header()] = "", x_drill_name: Annotated[str, Header()] = ""
    ) -> Visitor:
        if x_drill_key in rooms.ended:
            raise WrongMoment("the drill is over")
        if (room := rooms.open.get(x_drill_key)) is None:
            raise HTTPException(404, "this link opens no drill: it is mistyped, or the server has restarted")
        facilitator = x_drill_key == room.facilitator_key
        name = "".join(filter(str.isprintable, unquote(x_drill_name))).strip()[:MAX_NAME_CHARS]
        who = name or ("Facilitator" if facilitator else "Responder")
        room.visit(who)
        return Visitor(room, who, facilitator)

    Visiting = Annotated[Visitor, Depends(find_visitor)]

    @router.post("/start")
    async def start(start: Start) -> dict[str, str]:
        room = await rooms.start(start)
        return {"key": room.facilitator_key or room.responder_key}

    @router.get("/room")
    async def view(
        x_drill_key: Annotated[str, Header()] = "",
        x_drill_name: Annotated[str, Header()] = "",
        feed: Since = 0,
        samples: Since = 0,
    ) -> dict[str, Any]:
        if x_drill_key in rooms.ended:
            return {"ended": rooms.ended[x_drill_key]}
        visitor = await find_visitor(x_drill_key, x_drill_name)
        return visitor.room.view(visitor.facilitator, feed, samples)

    @router.post("/room/act")
    async def act(
        visitor: Visiting, action: Annotated[str | dict[str, Any], Body()], confirmed: Annotated[bool, Body()] = False
    ) -> dict[str, str | None]:
        if not confirmed and (why := danger(action, visitor.room.drill.session.application)):
            return {"confirm": why}
        return {"error": (await visitor.room.drill.act(action, visitor.who)).error}

    @router.post("/room/look")
    async def look(visitor: Visiting, look: Look) -> dict[str, Any]:
        return await visitor.room.drill.look(look, visitor.who)

    @router.get("/room/complete")
    async def completions(
        visitor: Visiting, line: Annotated[str, Query(max_length=MAX_TEXT_CHARS)] = ""
    ) -> dict[str, Any]:
        return dataclasses.asdict(complete(line, visitor.room.drill.episode))

    @router.post("/room/hint")
    async def hint(visitor: Visiting) -> dict[str, str]:
        return {"hint": (await visitor.room.drill.hint(visitor.who)).output}

    @router.post("/room/fault")
    async def add_fault(visitor: Visiting, name: Annotated[str, Body(embed=True, max_length=200)]) -> dict[str, str]:
        if not visitor.facilitator:
            raise HTTPException(403, "only the facilitator's link can add a fault")
        await visitor.room.drill.add_fault(name, visitor.who)
        return {"added": name}

    return router


def _review(application: Application, history: History, record: Record | None = None) -> dict[str, Any]:
    account = debrief(history, application, record)
    return {"debrief": account.model_dump(), "frames": frames(history), "postmortem": postmortem(account)}


def _check_counts(history: History) -> None:
    """Raises Refused for a history that is too large to debrief.

    A debrief goes over the causes and some ticks for each step, so its cost is the product of these counts.
    """
    ticks = [*history.before, *history.ticks]
    for what, count, limit in (
        ("steps", len(history.steps), MAX_ACTIONS),
        ("characters in one action", max((len(line_of(step.action)) for step in history.steps), default=0), 100_000),
        ("causes", len(history.rules.causes), 100),
        ("places", sum(map(len, history.rules.places.values())), 200),
        ("causes on file", len(history.filed), MAX_FILED),
        ("requests in one tick", max((len(tick.requests) for tick in ticks), default=0), 1000),
        ("characters of alerts in one tick", max((len(" ".join(tick.paging)) for tick in ticks), default=0), 10_000),
    ):
        if count > limit:
            raise Refused(f"the file has {count:,} {what}, and an episode has {limit:,} at most")


def _review_upload(application: Application, upload: bytes) -> Response:
    history = parse(History, upload, "the file")
    try:
        _check_counts(history)
        return Response(to_json(_review(application, history), inf_nan_mode="null"), media_type="application/json")
    except Refused:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError) as error:
        raise Refused(f"the file has a step or a figure that is damaged or unknown: {error!s:.200}") from None


def _review_routes(application: Application, records: Records, rooms: Rooms, watching: Watching) -> APIRouter:
    """Returns the routes for past drills, uploads and watching. Those that read files are plain, to run in threads."""
    router = APIRouter()
    one_upload_at_a_time = asyncio.Lock()

    @router.get("/past")
    def past() -> dict[str, Any]:
        found, problems = records.all()
        listed = [each.model_dump(exclude={"moments", "repair"}) | {"seed": str(each.seed)} for each in found]
        return {"drills": listed, "problems": problems}

    @router.get("/past/{record_id}")
    def review(record_id: str) -> dict[str, Any]:
        repairing, record = record_id in rooms.repairing, records.load(record_id)
        return _review(application, History.load(records.history_path(record.id)), record) | {"repairing": repairing}

    @router.get("/past/{record_id}/history")
    def history(record_id: str) -> FileResponse:
        return FileResponse(records.history_path(records.load(record_id).id), filename=f"drill-{record_id[:8]}.json")

    @router.post("/viewer")
    async def viewer(request: Request) -> Response:
        """Opens a saved history, and keeps nothing of it."""
        upload = await request.body()
        async with one_upload_at_a_time:
            return await asyncio.to_thread(_review_upload, application, upload)

    @router.get("/watch")
    async def episodes() -> dict[str, Any]:
        return {"episodes": watching.episodes()}

    @router.get("/watch/{name}")
    async def watch(name: str, since: Since = 0) -> dict[str, Any]:
        return watching.view(name, since)

    return router


@contextlib.asynccontextmanager
async def mount(app: FastAPI, sessions: Sessions) -> AsyncIterator[None]:
    records = Records()
    rooms = Rooms(sessions, records)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(STATIC / "index.html", headers=HEADERS)

    @app.get("/drills/catalogue", include_in_schema=False)
    async def catalogue() -> dict[str, Any]:
        return _catalogue(sessions)

    app.mount("/drills/static", Static(directory=STATIC))
    for router in (
        _drill_routes(rooms),
        _review_routes(sessions.application, records, rooms, Watching(sessions, rooms)),
    ):
        app.include_router(router, prefix="/drills", include_in_schema=False)
    try:
        yield
    finally:
        await rooms.close()
