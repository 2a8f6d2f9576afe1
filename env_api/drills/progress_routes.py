"""The routes that go over all past drills: their list, progress by person, and its CSV."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from warroom.env_api.drills.progress import Roster, is_solved
from warroom.env_api.drills.room_routes import Since
from warroom.env_api.drills.summaries import Listing, Summaries, Summary
from warroom.faults.application import Application
from warroom.harness.errors import Refused

PAGE_DRILLS = 100
Name = Annotated[str, Query(max_length=200)]


def _listed(drill: Summary) -> dict[str, Any]:
    shown = drill.model_dump(
        include={"id", "started_at", "task_id", "live", "ending", "score", "recovered", "assigned"}
    )
    return shown | {
        "seed": str(drill.seed),
        "solved": is_solved(drill),
        "causes": list(drill.causes),
        "team": [person.name for person in drill.team],
        "time_to_recover": drill.timing.recovered if drill.timing else None,
    }


@contextlib.asynccontextmanager
async def progress_routes(summaries: Summaries, application: Application) -> AsyncIterator[APIRouter]:
    """Gives the routes. No page waits for the histories of format 1: they are read behind it, and only once."""
    router = APIRouter()

    async def read_behind(read: Callable[[], Listing], after_s: float) -> None:
        await asyncio.sleep(after_s)
        with contextlib.suppress(Refused):  # Whoever asks for the list is told why the folder cannot be read.
            await asyncio.to_thread(read)

    behind = asyncio.create_task(read_behind(summaries.listing, 0))

    async def listing() -> Listing:
        nonlocal behind
        found = await asyncio.to_thread(summaries.listing)
        if behind.done():
            behind = asyncio.create_task(read_behind(summaries.complete, 1))  # The page is served first.
        return found

    @router.get("/past")
    async def past(skip: Since = 0) -> dict[str, Any]:
        found = await listing()
        drills = [_listed(each) for each in found.summaries[skip : skip + PAGE_DRILLS]]
        return {"drills": drills, "total": len(found.summaries), "problems": found.problems}

    @router.get("/progress")
    async def everyone() -> dict[str, Any]:
        found = await listing()
        people = await asyncio.to_thread(lambda: Roster(found.summaries, application).everyone())
        return {"people": [each.model_dump() for each in people], "untimed": found.untimed, "problems": found.problems}

    @router.get("/progress/person")
    async def person(name: Name) -> dict[str, Any]:
        found = await listing()
        roster = await asyncio.to_thread(Roster, found.summaries, application)
        return roster.progress(name).model_dump() | {
            "recent": [_listed(drill) | {"role": role} for drill, role in roster.drills_of(name)[:PAGE_DRILLS]],
            "action_items": [note.model_dump() | {"drill": drill} for drill, note in roster.action_items(name)],
            "untimed": found.untimed,
        }

    @router.get("/progress.csv")
    def as_csv(name: Name = "") -> Response:
        content = Roster(summaries.complete().summaries, application).csv(name)
        headers = {"Content-Disposition": 'attachment; filename="progress.csv"', "X-Content-Type-Options": "nosniff"}
        return Response(content, media_type="text/csv", headers=headers)

    try:
        yield router
    finally:
        summaries.closed = True
        behind.cancel()
