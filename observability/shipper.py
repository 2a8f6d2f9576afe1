"""Carries the spool to the log store, in the background, for as long as it takes."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Iterable
from pathlib import Path

from warroom.observability.log_store import LogStore
from warroom.observability.search import ProviderError
from warroom.observability.spool import Segment, Spool

BATCH_BYTES = 2**20
PAUSE_S = 1
MAX_PAUSE_S = 5
UPKEEP_S = 60

logger = logging.getLogger(__name__)


def _batch(waiting: dict[Path, int]) -> list[Path]:
    paths, total = [], 0
    for path, size in waiting.items():
        paths.append(path)
        total += size
        if total >= BATCH_BYTES:
            break
    return paths


class Shipper:
    """A segment leaves the spool only once the store has all of it, and a line's id makes a repeat harmless."""

    def __init__(self, spool: Spool, store: LogStore) -> None:
        self.spool = spool
        self.problem: str | None = None
        self.retention_problem: str | None = None
        self.waiting_bytes = 0
        self.refused_lines = 0
        self._store = store
        self._upkeep_due = 0.0
        self._wake = asyncio.Event()
        self._waiters: list[asyncio.Event] = []

    async def catch_up(self, deadline_s: float) -> bool:
        """Returns whether all that is spooled by now became searchable in that time."""
        ended = asyncio.Event()
        self._waiters.append(ended)
        self._wake.set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(deadline_s):
                await ended.wait()
        return ended.is_set() and self.problem is None

    async def run(self) -> None:
        pause_s = PAUSE_S
        while True:
            self._wake.clear()
            waiters, self._waiters = self._waiters, []
            try:
                await self._round()
                self.problem, pause_s = None, PAUSE_S
            except Exception as error:  # Whatever it was, the lines are still in the spool.
                if self.problem is None:
                    expected = isinstance(error, ProviderError | OSError)
                    logger.warning("Logs wait in %s: %s", self.spool.folder, error, exc_info=not expected)
                # A store that comes back may come back empty, and must get its template before any line.
                self.problem, self._upkeep_due, pause_s = str(error), 0, min(MAX_PAUSE_S, 2 * pause_s)
            for ended in waiters:
                ended.set()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause_s):
                    await self._wake.wait()

    async def _round(self) -> None:
        waiting = await asyncio.to_thread(self.spool.waiting)
        self.waiting_bytes = sum(waiting.values())
        upkeep = time.monotonic() >= self._upkeep_due
        if upkeep:
            await self._store.prepare()
            await self._expire()  # First, since a store whose disk is full takes nothing.
        while paths := _batch(waiting):
            self.refused_lines += await self._store.write(await asyncio.to_thread(self._read, paths))
            for path in paths:
                path.unlink(missing_ok=True)
                self.waiting_bytes -= waiting.pop(path)
        if upkeep:
            self._upkeep_due = time.monotonic() + UPKEEP_S

    async def _expire(self) -> None:
        """Deletes old indices, and only notes a failure: a store that will not delete may still take lines."""
        try:
            await self._store.expire()
            self.retention_problem = None
        except ProviderError as error:
            self.retention_problem = f"old logs are not being deleted: {error}"

    def _read(self, paths: Iterable[Path]) -> list[Segment]:
        return [segment for path in paths if (segment := self.spool.read(path))]
