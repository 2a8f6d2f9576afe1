"""The server's parts, put together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from warroom.env_api.drills import routes as drill_routes
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server import openenv_env, player_routes, routes, standing_routes, telemetry
from warroom.harness.errors import Full, HarnessError, Refused, WrongMoment, code_of

OPENENV_STANDARD = "1.0.0"
RETRY_AFTER_S = 5
STATUSES: dict[type[Exception], int] = {Refused: 422, WrongMoment: 409, Full: 503, HarnessError: 500}


class Problem(BaseModel):
    detail: str
    code: str | None = None


async def _explain(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        error = Refused.from_validation(error)
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    headers = {"Retry-After": str(RETRY_AFTER_S)} if isinstance(error, Full) else None
    return JSONResponse({"detail": str(error), "code": code_of(error)}, status, headers)


def create_app(sessions: Sessions) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as running:
            # Telemetry comes first, so that it sees every stack from its start to its end.
            await running.enter_async_context(telemetry.mount(app, sessions))
            running.push_async_callback(sessions.pool.close)
            await running.enter_async_context(standing_routes.mount(app, sessions))
            await running.enter_async_context(player_routes.mount(app, sessions))
            await running.enter_async_context(drill_routes.mount(app, sessions))
            running.callback(asyncio.create_task(sessions.expire_idle()).cancel)
            yield

    # The stock documentation pages load their scripts from the internet.
    app = FastAPI(
        title="Warroom",
        version=OPENENV_STANDARD,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"default": {"model": Problem, "description": "Why the request was not served"}},
    )
    openenv_env.add_routes(app, sessions)
    routes.add_routes(app, sessions)
    for kind in (*STATUSES, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app
