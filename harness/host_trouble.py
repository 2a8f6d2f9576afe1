"""Evidence that the host, and not the responder or the stack, made something fail."""

import asyncio
import contextlib
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path

from warroom.harness.stack import Stack
from warroom.services.layout import POSTGRES

FULL_DISK_BYTES = 4 * 2**20
"""With less room than this, Postgres may fail to make its next file."""
OWN_FILES_BYTES = 160 * 2**20
"""No stack grows so large unless its responder fills it."""
STALL_S = 2
"""This is how long the gateway waits for an answer."""
_BEAT_S = 0.25


async def host_trouble(stack: Stack) -> str | None:
    """What the host has done to the stack, if anything."""
    closing = [each for each in POSTGRES if stack.runtime.running(each) and stack.database.status(each) == "stopping"]
    if names := await stack.runtime.ended_from_outside(closing):
        return f"{', '.join(sorted(names))} was killed or stopped from outside the stack"
    with contextlib.suppress(FileNotFoundError):
        disk = os.statvfs(stack.runtime.root)
        full = disk.f_bavail * disk.f_frsize < FULL_DISK_BYTES or (disk.f_files and not disk.f_favail)
        if full and _size(stack.runtime.root) < OWN_FILES_BYTES:
            return "the disk that holds the stack is full"
    return None


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*"))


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
        """A clock that stands still while this process works."""
        return time.monotonic() - time.process_time()

    @property
    def trouble(self) -> str | None:
        return f"the machine stalled for {self.longest_s:.0f} s" if self.longest_s > STALL_S else None
