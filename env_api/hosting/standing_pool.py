"""A pool of one target, which is renewed in place before each episode and after it."""

import asyncio
from typing import Literal

from warroom.harness.pool import Pool, Starter
from warroom.harness.target import Target

State = Literal["idle", "lent", "spent"]
"""A target is idle under steady traffic, lent to an episode, or spent and due for renewal."""


class StandingPool(Pool):
    def __init__(self, start: Starter, runtime: str) -> None:
        super().__init__(start, runtime)
        self.state: State = "spent"
        self._target: Target | None = None
        self._changing = asyncio.Lock()

    @property
    def target(self) -> Target:
        """Returns the newest target. There is one from the first ``keep_up`` on."""
        assert self._target
        return self._target

    async def take(self) -> Target:
        async with self._changing:
            await self._renew("lent")
            return self.target

    def give_back(self, target: Target) -> None:
        if target is not self._target:
            super().give_back(target)
        elif self.state == "lent":
            self.state = "spent"

    async def keep_up(self) -> None:
        """Renews a spent target, or plays a tick on an idle one. Whoever has borrowed one sets its pace."""
        async with self._changing:
            if self.state == "spent":
                await self._renew("idle")
            elif self.state == "idle":
                await self.target.tick()

    async def close(self) -> None:
        self._discard()
        await super().close()

    async def _renew(self, state: State) -> None:
        self.state = "spent"
        self._discard()
        await self.drain()
        self._target, self.state = await super().take(), state

    def _discard(self) -> None:
        if self._target:
            super().give_back(self._target)
