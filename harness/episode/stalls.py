"""Notices when the harness was kept from running."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

STALL_S = 2
"""A pause of this length can make a healthy service's request time out."""
_BEAT_S = 0.25


class StallWatch:
    """Notices when this process was kept from running, as on a machine that was suspended or is swapping."""

    def __init__(self) -> None:
        self.longest_s = 0.0

    @contextlib.asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        loop, timer = asyncio.get_running_loop(), None
        waited_s = self._waited_s()

        def beat() -> None:
            nonlocal timer, waited_s
            before, waited_s = waited_s, self._waited_s()
            self.longest_s = max(self.longest_s, waited_s - before - _BEAT_S)
            timer = loop.call_later(_BEAT_S, beat)

        beat()
        try:
            yield
        finally:
            assert timer
            timer.cancel()
            self.longest_s = max(self.longest_s, self._waited_s() - waited_s - _BEAT_S)

    @staticmethod
    def _waited_s() -> float:
        """Reads a clock that stands still while this process works."""
        return time.monotonic() - time.process_time()

    @property
    def trouble(self) -> str | None:
        return f"the machine stalled for {self.longest_s:.0f} s" if self.longest_s > STALL_S else None
