"""The faults on containers and links of a standing stack, each of which ends by itself."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from warroom.env_api.hosting.standing_pool import StandingPool
from warroom.harness.errors import HarnessError

logger = logging.getLogger(__name__)


class Disruptions:
    def __init__(self, pool: StandingPool) -> None:
        self._pool = pool
        self._active: dict[asyncio.Task[bool], tuple[str, asyncio.Event]] = {}

    def add(self, owner: str, lift: Callable[[], Awaitable[None]], duration_s: float) -> None:
        """Keeps a fault that is in place on the pool's target until its time is up, or its owner lifts it."""
        target, due = self._pool.target, asyncio.Event()

        async def keep() -> bool:
            await due.wait()
            if self._pool.target is not target or self._pool.state != "idle":  # It has gone with its target.
                return False
            try:
                await lift()
            except HarnessError:
                logger.exception("A fault could not be lifted, so the standing stack will be renewed")
                if self._pool.target is target and self._pool.state == "idle":
                    self._pool.state = "spent"
            return True

        asyncio.get_running_loop().call_later(duration_s, due.set)
        self._active[task := asyncio.create_task(keep())] = (owner, due)
        task.add_done_callback(self._active.pop)

    async def lift(self, owner: str) -> bool:
        """Lifts an owner's faults, the newest first, and says whether there were any."""
        lifted = False
        for task, (its_owner, due) in reversed(list(self._active.items())):
            if its_owner == owner:
                due.set()
                lifted |= await asyncio.shield(task)
        return lifted
