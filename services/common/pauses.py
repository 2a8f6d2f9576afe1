"""Pauses a marked request between two of its calls, so that a test can put another request exactly there.

The calls are its statements, Redis commands and requests to the provider. Only payments takes a mark, and the
gateway passes none on, so no customer can set one.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

HEADER = "x-pause-before-call"
"""Its value is how many calls the request makes before it pauses, or ``NEVER``."""
NEVER = -1
"""This marks the other request, which does not pause, and may have to wait for the first one's locks."""
PATH = "/pause"
"""A GET waits until the marked request has paused or ended, and says which. A POST lets it go on."""
LONGEST_PAUSE_S = 30
_LOCK_TIMEOUT = re.compile(r"lock_timeout (= \d+|TO DEFAULT)")
_STATEMENTS = ("execute", "executemany", "fetch", "fetchrow", "fetchval")


@dataclass
class _Mark:
    pauses: "Pauses"
    calls_left: int


_mark: ContextVar[_Mark | None] = ContextVar("mark", default=None)


class Pauses:
    """An instance has one request at a time that is to pause."""

    def __init__(self) -> None:
        self._news: asyncio.Queue[bool] = asyncio.Queue()
        self._resumed = asyncio.Event()

    @contextlib.contextmanager
    def marking(self, calls: int) -> Iterator[None]:
        """Makes the request that is served inside pause once it has made so many calls."""
        token = _mark.set(mark := _Mark(self, calls))
        try:
            yield
        finally:
            _mark.reset(token)
            if mark.calls_left >= 0:
                self._news.put_nowait(False)

    async def has_paused(self) -> bool:
        return await self._news.get()

    def resume(self) -> None:
        self._resumed.set()

    async def pause(self) -> None:
        self._resumed.clear()
        self._news.put_nowait(True)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._resumed.wait(), LONGEST_PAUSE_S)


async def before_call() -> None:
    """Counts a call. It comes before the call's own time limit begins, so no limit runs out during a pause."""
    if mark := _mark.get():
        mark.calls_left -= 1
        if mark.calls_left == -1:
            await mark.pauses.pause()


class _CountedConnection:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    @contextlib.asynccontextmanager
    async def transaction(self, **options: Any) -> AsyncIterator[None]:
        await before_call()
        async with self._connection.transaction(**options):
            yield
            await before_call()

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._connection, name)

        async def counted(query: str, *arguments: Any) -> Any:
            await before_call()
            return await method(_LOCK_TIMEOUT.sub("lock_timeout = 0", query), *arguments)

        return counted if name in _STATEMENTS else method


@contextlib.asynccontextmanager
async def counting(connection: Any) -> AsyncIterator[Any]:
    """Yields the connection, or for a marked request one that counts each statement and outwaits any pause."""
    if not _mark.get():
        yield connection
        return
    await connection.execute(f"SET lock_timeout = 0; SET statement_timeout = '{LONGEST_PAUSE_S}s'")
    try:
        yield _CountedConnection(connection)
    finally:
        if not (connection.is_closed() or connection.is_in_transaction()):
            await connection.execute("RESET lock_timeout; RESET statement_timeout")
