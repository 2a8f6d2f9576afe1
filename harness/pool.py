"""Hands out new stacks that were seen healthy, and builds the next ones ahead. A stack is used once."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from random import Random

from warroom.harness import machine
from warroom.harness.errors import Full, HarnessError, Refused
from warroom.harness.runtimes.base import Runtime
from warroom.harness.runtimes.local import LocalRuntime
from warroom.harness.stack import Stack
from warroom.harness.ticker import Ticker

RUNTIMES = ("local", "docker")
PAUSES_BETWEEN_BUILDS_S = (1, 2, 4, 8)

Watcher = Callable[[Ticker], AbstractAsyncContextManager[object]]
"""Entered when a stack is handed out, and left just before the stack is thrown away."""


def runtime_factory(name: str) -> Callable[[], Runtime]:
    if name not in RUNTIMES:
        raise Refused(f"unknown runtime {name!r}; choose from: {', '.join(RUNTIMES)}")
    if name == "local":
        return LocalRuntime
    from warroom.harness.runtimes.docker import DockerRuntime  # Its SDK is slow to import.

    return DockerRuntime


class _Unhealthy(HarnessError):
    """A new stack started, and failed its first tick. On a busy machine its answers may just have come too late."""


async def healthy_stack(runtime: Runtime) -> Ticker:
    stack = Stack(runtime)
    try:
        await stack.open()
        ticker = Ticker(stack)
        await ticker.customers.settle_in(Random(0))
        if not (tick := await ticker.tick()).clean:
            raise _Unhealthy(f"a new stack is not healthy: {tick.failure_share:.0%} fail, paging {tick.paging}")
    except BaseException as error:
        await stack.close()
        if isinstance(error, OSError):
            raise HarnessError(f"cannot build a stack: {error}") from error
        raise
    return ticker


class Pool:
    def __init__(self, runtime: str = "local", warm: int = 0, limit: int | None = None) -> None:
        machine.raise_open_files_limit()
        self.runtime = runtime
        self.warm = warm
        """How many stacks to keep waiting."""
        self.limit = limit
        """How many may be out at once."""
        self.turns = asyncio.Semaphore(4 * machine.cores())
        """Held while a stack works. However many sessions there are, none waits so long for a core that it fails."""
        self.watchers: list[Watcher] = []
        self.new_runtime = runtime_factory(runtime)
        self._ahead: list[asyncio.Task[Ticker]] = []
        self._out: dict[Ticker, AsyncExitStack] = {}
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

    async def _build(self) -> Ticker:
        async with self.turns:
            for pause_s in PAUSES_BETWEEN_BUILDS_S:
                try:
                    return await healthy_stack(self.new_runtime())
                except _Unhealthy:
                    await asyncio.sleep(pause_s)
            return await healthy_stack(self.new_runtime())

    def top_up(self) -> None:
        """One stack waits beyond the limit, for a session that resets."""
        while len(self._ahead) < min(self.warm, self.limit + 1 - self.in_use if self.limit else self.warm):
            self._ahead.append(asyncio.create_task(self._build()))

    async def ready(self) -> None:
        """Waits for the warm stacks, and raises what kept one from being built."""
        self.top_up()
        await asyncio.gather(*map(asyncio.shield, self._ahead))

    async def take(self) -> Ticker:
        """Call ``top_up`` once the hurry is over."""
        self.check_room()
        built_ahead = bool(self._ahead)
        build = self._ahead.pop(0) if built_ahead else asyncio.create_task(self._build())
        self._takers += 1
        try:
            ticker = await asyncio.shield(build)
        except asyncio.CancelledError:
            self._ahead.append(build)
            raise
        except HarnessError:
            if not built_ahead:
                raise
            ticker = None  # What stopped it may have passed.
        finally:
            self._takers -= 1
        if ticker is None:
            return await Pool.take(self)
        ending = self._own(ticker)
        if not all(ticker.stack.runtime.running(each[0].name) for each in ticker.stack.instances.values()):
            self.give_back(ticker)
            return await Pool.take(self)  # Something ended it while it waited.
        for watcher in self.watchers:
            await ending.enter_async_context(watcher(ticker))
        return ticker

    def _own(self, ticker: Ticker) -> AsyncExitStack:
        ending = self._out[ticker] = AsyncExitStack()
        ending.push_async_callback(ticker.stack.close)
        return ending

    def give_back(self, ticker: Ticker) -> None:
        """The stack is thrown away in the background."""
        if ticker in self._out:
            self._closing.add(task := asyncio.create_task(self._out.pop(ticker).aclose()))
            task.add_done_callback(self._closing.discard)

    async def drain(self) -> None:
        """Waits until every stack that was given back is gone."""
        if self._closing:
            await asyncio.wait(self._closing)

    async def close(self) -> None:
        self.warm, ahead, self._ahead = 0, self._ahead, []
        for built in await asyncio.gather(*ahead, return_exceptions=True):
            if isinstance(built, Ticker):
                self._own(built)
        for ticker in list(self._out):
            self.give_back(ticker)
        await self.drain()
