"""Evidence that the host, and not the responder or the stack, made something fail."""

import contextlib
import os
from pathlib import Path

from warroom.harness.targets.shop.layout import POSTGRES
from warroom.harness.targets.shop.stack import Stack

FULL_DISK_BYTES = 4 * 2**20
"""With less room than this, Postgres may fail to make its next file."""
OWN_FILES_BYTES = 160 * 2**20
"""No stack grows so large unless its responder fills it."""


async def host_trouble(stack: Stack) -> str | None:
    """Says what the host has done to the stack, if anything."""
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
