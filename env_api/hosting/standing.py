"""The standing stack: always up and under steady traffic, to be broken, watched and healed."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ConfigDict, Field

from warroom.env_api.hosting.standing_disruptions import Disruptions
from warroom.env_api.hosting.standing_pool import StandingPool
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.harness.episode.episode import Episode
from warroom.harness.errors import WrongMoment
from warroom.harness.pool import Watcher
from warroom.harness.runtimes.choice import COMPOSE

TICK_EVERY_S = 1
STALE_AFTER_S = 3
MAX_DURATION_S = 900

logger = logging.getLogger(__name__)


class Injection(BaseModel):
    model_config = ConfigDict(extra="forbid")

    fault: str = Field(description="A name from /causes, or NAME@SERVICE")
    seed: int | None = None
    owner: str = Field(default_factory=lambda: uuid4().hex, max_length=100, description="A name for /standing/undo")
    service: str | None = Field(None, description="For a fault on a container, or with caller on a link")
    caller: str | None = None
    duration_s: float | None = Field(None, gt=0, le=MAX_DURATION_S)
    share: float | None = None
    first: int | None = None
    delay_ms: int | None = None
    status: int | None = None
    cpus: float | None = None
    memory_mb: int | None = None

    @property
    def disruption(self) -> dict[str, Any] | None:
        """Returns the fields of a fault on a container or a link, if this is one."""
        fields = self.model_dump(exclude={"seed", "owner", "duration_s"}, exclude_none=True)
        return fields if len(fields) > 1 or self.duration_s else None


class Standing:
    """Keeps one target under traffic, and keeps track of who has injected what into it."""

    def __init__(self, application: Application, runtime: str, watchers: list[Watcher]) -> None:
        self.pool = StandingPool(partial(application.start, runtime), "docker" if runtime == COMPOSE else runtime)
        self.pool.watchers = watchers
        self.session = Session(application, self.pool)
        self._injected: Episode | None = None
        self._injections: list[Injection] = []
        """These are the faults of the injected episode. The list is emptied when a drill takes that episode up."""
        self.claiming = asyncio.Lock()
        """This lock is held from asking whether an episode runs until one has been started or ended."""
        self._disruptions = Disruptions(self.pool)
        self._beating: asyncio.Task[None] | None = None

    @property
    def _injected_runs(self) -> bool:
        return self.session.running and self.session.episode is self._injected

    async def beat(self) -> None:
        """Plays one second on the standing stack, unless a drill or an agent holds it and sets its own pace."""
        await self.pool.keep_up()
        with contextlib.suppress(WrongMoment):  # It was healed while this waited its turn.
            if self._injected_runs:
                await self.session.tick()
            elif self.session.running:
                await self.session.note_hand_changes()

    async def run(self) -> None:
        while True:
            pause = asyncio.create_task(asyncio.sleep(TICK_EVERY_S))
            self._beating = beating = asyncio.create_task(self.beat())
            try:
                await asyncio.wait([beating])
            finally:
                beating.cancel()
            if not beating.cancelled() and (error := beating.exception()):
                logger.error("The standing stack failed, and will be renewed", exc_info=error)
                self.pool.state = "spent"
            await pause

    async def inject(self, injection: Injection) -> None:
        """Injects a fault.

        The first of the catalogue starts a live episode, which ends by itself at its time limit. Later ones join it.
        One on a container or a link starts none, and is lifted after its duration.
        """
        async with self.claiming:
            if not (fields := injection.disruption):
                await self._inject(injection)
            elif self.session.running:
                raise WrongMoment("an episode is running on the standing stack; wait for it, or run warroom heal")
            else:
                if self.pool.state == "spent":
                    await self.beat()
                lift = await self.session.application.disrupt(self.pool.target, fields)
                self._disruptions.add(injection.owner, lift, injection.duration_s or MAX_DURATION_S)
                await self.beat()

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
            if await self._disruptions.lift(owner):
                await self.beat()
                return True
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
        if self._beating and self.pool.state != "spent":  # A tick on a frozen stack would take its every deadline.
            self._beating.cancel()
        await self.session.close("the stack was healed")
        if self.pool.state == "idle":  # It may have been broken from outside.
            self.pool.state = "spent"
        await self.beat()

    def status(self) -> dict[str, Any]:
        """Returns how the stack did in its last tick, or nothing of that tick if it is stale.

        While someone plays on it, health goes by the alerts alone, since only the grader counts wrong answers.
        """
        last, latest = self.pool.target.last_tick, self.pool.target.latest
        too_old = time.time() - latest.at_s > STALE_AFTER_S
        stale = too_old or self.pool.state == "spent" or self.pool.target.is_outdated(latest)
        played = self.pool.state == "lent" and not (self._injected_runs and self._injections)
        healthy = not last.paging if played else last.clean
        return {
            "healthy": healthy and not stale,
            "stale": stale,
            "success_rate": None if played or stale else 1 - last.failure_share,
            "alerts": [] if stale else [alert.model_dump() for alert in latest.alerts],
            "in_episode": self.session.running,
        }
