"""Hands out new targets that were seen healthy, and builds the next ones ahead. A target is used once."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

from warroom.harness import host_limits
from warroom.harness.errors import Full, HarnessError
from warroom.harness.target import Target

PAUSES_BETWEEN_BUILDS_S = (1, 2, 4, 8)

Starter = Callable[[], Awaitable[Target]]
"""A starter returns a new running target, or raises HarnessError and leaves nothing."""
Watcher = Callable[[Target], AbstractAsyncContextManager[object]]
"""A watcher is entered when a target is handed out, and left just before the target is thrown away."""


class _Unhealthy(HarnessError):
    """A new target started, and failed its first tick. On a busy machine its answers may just have come too late."""


async def healthy_target(start: Starter) -> Target:
    """Starts a target and plays its first tick. Raises HarnessError unless that is clean."""
    target = await start()
    try:
        if not (tick := await target.tick()).clean:
            raise _Unhealthy(f"a new stack is not healthy: {tick.failure_share:.0%} fail, paging {tick.paging}")
    except BaseException as error:
        await target.close()
        if isinstance(error, OSError):
            raise HarnessError(f"cannot build a stack: {error}") from error
        raise
    return target


class Pool:
    def __init__(self, start: Starter, runtime: str, warm: int = 0, limit: int | None = None) -> None:
        host_limits.raise_open_files_limit()
        self.runtime = runtime
        self.warm = warm
        """This many targets are kept waiting."""
        self.limit = limit
        """At most this many targets may be out at once."""
        self.turns = asyncio.Semaphore(4 * host_limits.cores())
        """A target holds one of these while it works, so that none waits so long for a core that it fails."""
        self.watchers: list[Watcher] = []
        self._start = start
        self._ahead: list[asyncio.Task[Target]] = []
        self._out: dict[Target, AsyncExitStack] = {}
        self._takers = 0
        self._closing: set[asyncio.Task[None]] = set()

    @property
    def in_use(self) -> int:
        return len(self._out) + self._takers

    @property
    def full(self) -> bool:
        return self.limit is not None and self.in_use >= self.limit

    def check_room(self) -> None:
        if self.full:
            raise Full(f"the server is full: all {self.limit} sessions are in use; try again, or raise --max-sessions")

    async def _build(self) -> Target:
        async with self.turns:
            for pause_s in PAUSES_BETWEEN_BUILDS_S:
                try:
                    return await healthy_target(self._start)
                except _Unhealthy:
                    await asyncio.sleep(pause_s)
            return await healthy_target(self._start)

    def top_up(self) -> None:
        """Starts building the warm targets. One waits beyond the limit, for a session that resets."""
        wanted = min(self.warm, self.limit + 1 - self.in_use) if self.limit else self.warm
        while len(self._ahead) < wanted:
            self._ahead.append(asyncio.create_task(self._build()))

    async def ready(self) -> None:
        """Waits for the warm targets, and raises what kept one from being built."""
        self.top_up()
        await asyncio.gather(*map(asyncio.shield, self._ahead))

    async def take(self) -> Target:
        """Hands out a healthy target, or raises Full. The caller calls ``top_up`` once it is no longer in a hurry."""
        return await self._take_new()

    async def _take_new(self) -> Target:
        self.check_room()
        built_ahead = bool(self._ahead)
        build = self._ahead.pop(0) if built_ahead else asyncio.create_task(self._build())
        self._takers += 1
        try:
            target = await asyncio.shield(build)
        except asyncio.CancelledError:
            self._ahead.append(build)
            raise
        except HarnessError:
            if not built_ahead:
                raise
            target = None  # What stopped it may have passed.
        finally:
            self._takers -= 1
        if target is None:
            return await self._take_new()
        ending = self._own(target)
        if not target.is_intact():
            self.give_back(target)
            return await self._take_new()  # Something ended it while it waited.
        for watcher in self.watchers:
            await ending.enter_async_context(watcher(target))
        return target

    def _own(self, target: Target) -> AsyncExitStack:
        ending = self._out[target] = AsyncExitStack()
        ending.push_async_callback(target.close)
        return ending

    def give_back(self, target: Target) -> None:
        """Throws a target away in the background."""
        if target in self._out:
            task = asyncio.create_task(self._out.pop(target).aclose())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)

    async def drain(self) -> None:
        """Waits until every target that was given back is gone."""
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self) -> None:
        self.warm = 0
        ahead, self._ahead = self._ahead, []
        for built in await asyncio.gather(*ahead, return_exceptions=True):
            if isinstance(built, Target):
                self._own(built)
        for target in list(self._out):
            self.give_back(target)
        await self.drain()
