"""Turns on the machine's cores, so that no stack waits so long for one that its requests fail."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

CHECK_EVERY_S = 0.5
IDLE_SHARE = 0.05
"""With less work than this for the event loop, the holders of turns are only waiting for slow stacks."""


@contextlib.asynccontextmanager
async def turn(turns: asyncio.Semaphore) -> AsyncIterator[None]:
    """Holds a turn. It is given up early if nobody is working, so that slow stacks keep no other session waiting."""

    async def lapse() -> None:
        worked_s = float("inf")
        while worked_s > IDLE_SHARE * CHECK_EVERY_S:
            before_s = time.thread_time()
            await asyncio.sleep(CHECK_EVERY_S)
            worked_s = time.thread_time() - before_s

    await turns.acquire()
    lapsing = asyncio.create_task(lapse())
    lapsing.add_done_callback(lambda _: turns.release())
    try:
        yield
    finally:
        lapsing.cancel()
