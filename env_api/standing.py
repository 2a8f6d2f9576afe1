"""The standing stack: always up and under steady traffic, to be broken, watched and healed."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from fastapi import FastAPI, Request
from pydantic import BaseModel, Field, ValidationError

from warroom.env_api.hub import Hub
from warroom.env_api.routes import json_object, takes
from warroom.env_api.session import Session
from warroom.harness.episode import Episode
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.pool import Pool
from warroom.harness.ticker import Ticker

TICK_EVERY_S = 1

logger = logging.getLogger(__name__)


class Injection(BaseModel):
    fault: str = Field(description="A name from /causes, or NAME@SERVICE")
    seed: int | None = None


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
        self._changing = asyncio.Lock()
        self.claiming = asyncio.Lock()
        """Held from asking whether an episode runs until one has been started or ended."""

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
        if self.session.running and self.session.episode is self._injected:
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

    async def inject(self, fault: str, seed: int | None) -> None:
        """The first fault starts a live episode, which ends by itself at its time limit. Later ones join it."""
        async with self.claiming:
            if not self.session.running:
                await self.session.reset({"task_id": f"fault:{fault}", "seed": seed}, live=True)
                self._injected = self.session.episode
            elif self.session.episode is self._injected:
                await self.session.add_fault(fault)
                await self.session.tick()
            else:
                raise WrongMoment("a drill or an agent is using the standing stack; wait for it, or run warroom heal")

    async def heal(self) -> None:
        async with self.claiming:
            await self.session.close("the stack was healed")
            await self.beat()

    def status(self) -> dict[str, Any]:
        return {
            "healthy": self.ticker.last.clean,
            "success_rate": 1 - self.ticker.last.failure_share,
            "alerts": [alert.model_dump() for alert in self.ticker.alerts],
            "in_episode": self.session.running,
        }

    async def close(self) -> None:
        if hasattr(self, "ticker"):
            super().give_back(self.ticker)
        await super().close()


@contextlib.asynccontextmanager
async def mount(app: FastAPI, hub: Hub) -> AsyncIterator[None]:
    def the_stack() -> Standing:
        if hub.standing is None:
            raise WrongMoment(
                "this server has no standing stack: use docker compose up, or warroom up --standing local"
            )
        return hub.standing

    @app.get("/standing")
    async def standing_status() -> dict[str, Any]:
        """How the standing stack did in its last tick."""
        return the_stack().status()

    @app.post("/standing/inject", openapi_extra=takes(Injection.model_json_schema(), {"fault": "cache_down"}))
    async def inject(request: Request) -> dict[str, Any]:
        """Breaks the standing stack."""
        try:
            asked = Injection.model_validate(await json_object(request))
        except ValidationError as error:
            raise Refused.from_validation(error) from None
        await the_stack().inject(asked.fault, asked.seed)
        if await request.is_disconnected():  # Whoever asked was interrupted, and will never roll it back.
            await the_stack().heal()
        return {"injected": asked.fault, **the_stack().status()}

    @app.post("/standing/heal")
    async def heal() -> dict[str, Any]:
        """Replaces the standing stack's state by that of a new one."""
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
