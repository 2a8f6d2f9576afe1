"""Decides who gets one of a pool's connections, who waits for one, and who is refused."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

STUCK_AFTER_S = 1.0
"""A connection that has been out for this long is not worth waiting for."""
MAX_WAIT_S = 5.0


@dataclass(eq=False)
class Lease:
    task: asyncio.Task[object]
    stuck_at: float


class Leases:
    """A caller waits while the pool is busy, and is refused at once when it is drained by leaks or hung queries."""

    def __init__(self) -> None:
        self._out: set[Lease] = set()
        self._returned = asyncio.Event()

    def __len__(self) -> int:
        return len(self._out)

    async def take(self, size: int) -> Lease | None:
        """Returns None if all ``size`` leases are out, and none came back in time."""
        task = asyncio.current_task()
        assert task is not None
        # The last lease is kept for a task that needs a second. Otherwise all could hold one and wait for another.
        limit = size if any(lease.task is task for lease in self._out) else size - 1
        give_up_at = time.monotonic() + MAX_WAIT_S
        while len(self._out) >= limit and (patience_s := self._worth_waiting_s(task)) > 0:
            if time.monotonic() >= give_up_at:
                return None
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(patience_s):
                    await self._returned.wait()
        if len(self._out) >= size:
            return None
        lease = Lease(task, time.monotonic() + STUCK_AFTER_S)
        self._out.add(lease)
        return lease

    def give_back(self, lease: Lease) -> None:
        self._out.remove(lease)
        self._returned.set()  # Wakes those who wait now, in the order in which they came.
        self._returned.clear()

    def _worth_waiting_s(self, task: asyncio.Task[object]) -> float:
        """Returns for how much longer another task can be expected to give a lease back."""
        now = time.monotonic()
        others = [lease for lease in self._out if lease.task is not task and not lease.task.done()]
        return max((lease.stuck_at - now for lease in others), default=0)
