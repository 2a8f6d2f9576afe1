"""The war room's page, and what it needs to know of the application. It mounts the other routes of drills."""

import contextlib
import os
from collections.abc import AsyncIterator
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from warroom.env_api.drills.choosing import families
from warroom.env_api.drills.progress_routes import progress_routes
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.review_routes import note_routes, review_routes
from warroom.env_api.drills.room_routes import room_routes
from warroom.env_api.drills.rooms import Rooms
from warroom.env_api.drills.service_map import service_map
from warroom.env_api.drills.summaries import Summaries
from warroom.env_api.drills.watching import Watching
from warroom.env_api.hosting.sessions import Sessions
from warroom.harness.language.console import commands

STATIC = Path(str(files("warroom.env_api.drills") / "static"))
HEADERS = {
    # A Hugging Face Space shows the page in a frame.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self' https://huggingface.co; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Static(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(HEADERS)
        return response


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
        "families": [{"name": str(family), "title": family.title} for family in families(application)],
        "handbook": topology.handbook,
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
    async with progress_routes(Summaries(records, sessions.application), sessions.application) as progress:
        reviews = review_routes(sessions.application, records, rooms, Watching(sessions, rooms))
        for router in (room_routes(rooms), reviews, note_routes(records), progress):
            app.include_router(router, prefix="/drills", include_in_schema=False)
        try:
            yield
        finally:
            await rooms.close()
