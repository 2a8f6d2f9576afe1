"""The routes under /standing."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, TypeVar

from fastapi import FastAPI, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.hosting.standing import Injection, Standing
from warroom.env_api.server.routes import json_object, refuse_unknown_query, takes
from warroom.harness.errors import Refused, WrongMoment


class NoFields(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Undoing(NoFields):
    owner: str = Field(max_length=100, description="As it was given to /standing/inject")


Body = TypeVar("Body", bound=BaseModel)


async def _read(request: Request, model: type[Body]) -> Body:
    """Returns the body as the model. Raises Refused for any field or query parameter that the route would ignore."""
    refuse_unknown_query(request)
    try:
        return model.model_validate(await json_object(request))
    except ValidationError as error:
        takes_only = ", ".join(model.model_fields) or "no fields"
        raise Refused.from_validation(error, f"{request.url.path} takes {takes_only}. ") from None


@contextlib.asynccontextmanager
async def mount(app: FastAPI, sessions: Sessions) -> AsyncIterator[None]:
    def the_stack() -> Standing:
        if sessions.standing is None:
            raise WrongMoment(
                "this server has no standing stack: use docker compose up, or warroom up --standing local"
            )
        return sessions.standing

    @app.get("/standing")
    async def standing_status(request: Request) -> dict[str, Any]:
        """How the standing stack did in its last tick, unless that tick is stale."""
        await _read(request, NoFields)
        return the_stack().status()

    @app.get("/standing/alerts")
    async def possible_alerts(request: Request) -> dict[str, list[str]]:
        """The id of every alert that could fire."""
        await _read(request, NoFields)
        rules = sessions.application.topology.alert_rules
        return {"alert_ids": [f"{rule.name}:{service}" for rule in rules for service in rule.services]}

    @app.post("/standing/inject", openapi_extra=takes(Injection.model_json_schema(), {"fault": "cache_down"}))
    async def inject(request: Request) -> dict[str, Any]:
        """Breaks the standing stack."""
        asked = await _read(request, Injection)
        await the_stack().inject(asked)
        if await request.is_disconnected():  # Whoever asked was interrupted, and will never roll it back.
            await the_stack().undo(asked.owner)
        return {"injected": asked.fault, **the_stack().status()}

    @app.post("/standing/undo", openapi_extra=takes(Undoing.model_json_schema(), {"owner": "nightly"}))
    async def undo(request: Request) -> dict[str, Any]:
        """Removes the faults that one owner injected, and nothing else."""
        asked = await _read(request, Undoing)
        return {"undone": await the_stack().undo(asked.owner), **the_stack().status()}

    @app.post("/standing/heal")
    async def heal(request: Request) -> dict[str, Any]:
        """Replaces the standing stack's state by that of a new one, and so ends any episode on it."""
        await _read(request, NoFields)
        await the_stack().heal()
        return the_stack().status()

    if sessions.standing_runtime is None:
        yield
        return
    standing = Standing(sessions.application, sessions.standing_runtime, sessions.pool.watchers)
    sessions.open(standing.session, expires=True)
    try:
        await standing.beat()
        sessions.standing = standing
        beating = asyncio.create_task(standing.run())
        yield
        beating.cancel()
        await asyncio.wait([beating])
    finally:
        await standing.pool.close()
