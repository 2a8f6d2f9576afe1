"""The routes that look back: past drills with their postmortems, uploaded histories, and watching an agent."""

import asyncio
import secrets
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import FileResponse
from pydantic_core import to_json

from warroom.env_api.drills.debrief import debrief, frames
from warroom.env_api.drills.postmortem import postmortem
from warroom.env_api.drills.record import NewNote, Note, Record
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.room_routes import FromHeader, Since
from warroom.env_api.drills.rooms import Rooms
from warroom.env_api.drills.team import clean_name
from warroom.env_api.drills.watching import Watching
from warroom.faults.application import Application
from warroom.harness.episode.episode import MAX_ACTIONS
from warroom.harness.episode.handlers.incident import MAX_FILED
from warroom.harness.errors import Refused
from warroom.harness.language.console import line_of
from warroom.harness.records.history import History
from warroom.harness.records.saving import parse

MAX_NOTES = 100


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


def review_routes(application: Application, records: Records, rooms: Rooms, watching: Watching) -> APIRouter:
    """Returns the routes for a past drill, uploads and watching. Those that read files are plain, to run in threads."""
    router = APIRouter()
    one_upload_at_a_time = asyncio.Lock()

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


def note_routes(records: Records) -> APIRouter:
    """Returns the routes that fill in a postmortem. Each changes one note, so several people can write at once."""
    router = APIRouter(prefix="/past/{record_id}/notes")

    def find(record: Record, note_id: str) -> Note:
        if note := next((each for each in record.notes if each.id == note_id), None):
            return note
        raise Refused("that note is gone: someone has removed it")

    @router.get("")
    def notes(record_id: str) -> list[Note]:
        return records.load(record_id).notes

    @router.post("")
    async def add(record_id: str, note: NewNote, x_drill_name: FromHeader = "") -> list[Note]:
        def append(record: Record) -> None:
            if len(record.notes) >= MAX_NOTES:
                raise Refused(f"a postmortem holds {MAX_NOTES} notes at most")
            record.notes.append(Note(id=secrets.token_hex(4), author=clean_name(unquote(x_drill_name)), **dict(note)))

        return (await records.amend(record_id, append)).notes

    @router.post("/{note_id}/done")
    async def mark(record_id: str, note_id: str, done: Annotated[bool, Body(embed=True)]) -> list[Note]:
        def set_done(record: Record) -> None:
            find(record, note_id).done = done

        return (await records.amend(record_id, set_done)).notes

    @router.post("/{note_id}/remove")
    async def remove(record_id: str, note_id: str) -> list[Note]:
        return (await records.amend(record_id, lambda record: record.notes.remove(find(record, note_id)))).notes

    return router
