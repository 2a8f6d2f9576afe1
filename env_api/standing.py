"""The standing stack: always up and under steady traffic, to be broken, watched and healed."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any, TypeVar
from uuid import uuid4

from fastapi import FastAPI, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warroom.env_api.hub import Hub
from warroom.env_api.routes import json_object, refuse_unknown_query, takes
from warroom.env_api.session import Session
from warroom.harness.episode import Episode
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.pool import Pool
from warroom.harness.ticker import Ticker

TICK_EVERY_S = 1
STALE_AFTER_S = 10

logger = logging.getLogger(__name__)


class NoFields(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Injection(NoFields):
    fault: str = Field(description="A name from /causes, or NAME@SERVICE")
    seed: int | None = None
    owner: str = Field(default_factory=lambda: uuid4().hex, max_length=100, description="A name for /standing/undo")


class Undoing(NoFields):
    owner: str = Field(max_length=100, description="As it was given to /standing/inject")


Body = TypeVar("Body", bound=NoFields)


class Standing(Pool):
    """A pool of one stack, which is renewed in place before each episode and after it."""

    def __init__(self, hub: Hub, runtime: str) -> None:
        super().__init__("docker" if runtime == "compose" else runtime)
        if runtime == "compose":
            from warroom.harness.runtimes.docker import ComposeRuntime

            self.new_runtime = ComposeRuntime
        self.watchers = hub.on_stack
        self.session = hub.open(Session(self), expires=True)
        self.ticker: Ticker
        self._state = "spent"
        """``idle`` under steady traffic, ``lent`` to an episode, or ``spent`` and due for renewal."""
        self._injected: Episode | None = None
        self._injections: list[Injection] = []
        """The faults of that episode, until a drill takes it up."""
        self._changing = asyncio.Lock()
        self.claiming = asyncio.Lock()
        """Held from asking whether an episode runs until one has been started or ended."""

    @property
    def _injected_runs(self) -> bool:
        return self.session.running and self.session.episode is self._injected

    async def _renew(self, state: str) -> None:
        self._state = "spent"
        if hasattr(self, "ticker"):
            super().give_back(self.ticker)
        await self.drain()
        self.ticker, self._state = await super().take(), state

    async def take(self) -> Ticker:
        async with self._changing:
            await self._renew("lent")
            return self.ticker

    def give_back(self, ticker: Ticker) -> None:
        if ticker is not getattr(self, "ticker", None):
            super().give_back(ticker)
        elif self._state == "lent":
            self._state = "spent"

    async def beat(self) -> None:
        """One second of the stack's life. A drill or an agent that holds the stack sets its own pace."""
        async with self._changing:
            if self._state == "spent":
                await self._renew("idle")
                self.ticker.record = None
            elif self._state == "idle":
                await self.ticker.tick()
        if self._injected_runs:
            with contextlib.suppress(WrongMoment):  # It was healed while this waited its turn.
                await self.session.tick()

    async def run(self) -> None:
        while True:
            pause = asyncio.create_task(asyncio.sleep(TICK_EVERY_S))
            try:
                await self.beat()
            except Exception:
                logger.exception("The standing stack failed, and will be renewed")
                self._state = "spent"
            await pause

    async def inject(self, injection: Injection) -> None:
        """The first fault starts a live episode, which ends by itself at its time limit. Later ones join it."""
        async with self.claiming:
            await self._inject(injection)

    async def _inject(self, injection: Injection) -> None:
        if not self.session.running:
            await self.session.reset({"task_id": f"fault:{injection.fault}", "seed": injection.seed}, live=True)
            self._injected, self._injections = self.session.episode, [injection]
        elif self._injected_runs:
            await self.session.add_fault(injection.fault)
            if self._injections:
                self._injections.append(injection)
            await self.session.tick()
        else:
            raise WrongMoment("a drill or an agent is using the standing stack; wait for it, or run warroom heal")

    def hand_over(self) -> None:
        """Gives the injected episode to a drill. ``undo`` then leaves it alone, and ``status`` tells only of alerts."""
        self._injections = []

    async def undo(self, owner: str) -> bool:
        """Removes one owner's faults, and says whether there were any. Those of others are injected again."""
        async with self.claiming:
            others = [each for each in self._injections if each.owner != owner]
            if not self._injected_runs or others == self._injections:
                return False
            await self._heal()
            for injection in others:
                await self._inject(injection)
            return True

    async def heal(self) -> None:
        async with self.claiming:
            await self._heal()

    async def _heal(self) -> None:
        await self.session.close("the stack was healed")
        if self._state == "idle":  # It may have been broken from outside.
            self._state = "spent"
        await self.beat()

    def status(self) -> dict[str, Any]:
        """Nothing is told of a stale tick. Only the grader counts wrong answers, so a player is told just alerts."""
        last = self.ticker.last
        stale = self._state == "spent" or time.time() - self.ticker.measured_at[-1] > STALE_AFTER_S
        played = self._state == "lent" and not (self._injected_runs and self._injections)
        healthy = not last.paging if played else last.clean
        return {
            "healthy": healthy and not stale,
            "stale": stale,
            "success_rate": None if played or stale else 1 - last.failure_share,
            "alerts": [] if stale else [alert.model_dump() for alert in self.ticker.alerts],
            "in_episode": self.session.running,
        }

    async def close(self) -> None:
        if hasattr(self, "ticker"):
            super().give_back(self.ticker)
        await super().close()


async def _read(request: Request, model: type[Body]) -> Body:
    """Refuses whatever the route would otherwise ignore."""
    refuse_unknown_query(request)
    try:
        return model.model_validate(await json_object(request))
    except ValidationError as error:
        takes_only = ", ".join(model.model_fields) or "no fields"
        raise Refused.from_validation(error, f"{request.url.path} takes {takes_only}. ") from None


@contextlib.asynccontextmanager
async def mount(app: FastAPI, hub: Hub) -> AsyncIterator[None]:
    def the_stack() -> Standing:
        if hub.standing is None:
            raise WrongMoment(
                "this server has no standing stack: use docker compose up, or warroom up --standing local"
            )
        return hub.standing

    @app.get("/standing")
    async def standing_status(request: Request) -> dict[str, Any]:
        """How the standing stack did in its last tick, unless that tick is stale."""
        await _read(request, NoFields)
        return the_stack().status()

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

    if hub.standing_runtime is None:
        yield
        return
    standing = Standing(hub, hub.standing_runtime)
    try:
        await standing.beat()
        hub.standing = standing
        beating = asyncio.create_task(standing.run())
        yield
        beating.cancel()
        await asyncio.wait([beating])
    finally:
        await standing.close()
