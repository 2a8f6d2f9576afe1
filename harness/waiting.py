"""Waiting for a state that announces itself by no event."""

import asyncio
import time
from collections.abc import Awaitable, Callable


async def until(reached: Callable[[], Awaitable[object]], deadline_s: float) -> bool:
    """Asks until the answer is true, less often as time passes. Returns False if the deadline came first."""
    started = time.monotonic()
    while not await reached():
        waited_s = time.monotonic() - started
        if waited_s > deadline_s:
            return False
        await asyncio.sleep(min(0.05, 0.001 + waited_s / 5))
    return True
