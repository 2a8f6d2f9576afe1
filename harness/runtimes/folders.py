"""Stacks' folders: where they are made, and how those of a dead harness are found."""

import contextlib
import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

from warroom.harness.errors import HarnessError

PREFIX = "warroom-stack-"
NEEDED_BYTES = 128 * 2**20

locks: set[int] = set()
"""This process holds its folders by these descriptors."""


def places() -> list[Path]:
    """Lists where a stack may be made. Memory comes first, since a stack is short-lived and copies its database."""
    if chosen := os.environ.get("WARROOM_STACKS"):
        return [Path(chosen).absolute()]
    return [place for place in (Path("/dev/shm"), Path("/tmp")) if os.access(place, os.W_OK)]


def wipe(path: Path) -> None:
    """Removes whatever is there, even if a shell took its permissions away."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            subprocess.run(["chmod", "-R", "u+rwX", path], stderr=subprocess.DEVNULL)
            subprocess.run(["rm", "-rf", path], stderr=subprocess.DEVNULL)


class StackFolder:
    """A new private folder, locked for as long as this process holds it."""

    def __init__(self) -> None:
        roomy = [place for place in places() if shutil.disk_usage(place).free > NEEDED_BYTES]
        if not roomy:
            tried = " and ".join(map(str, places()))
            raise HarnessError(f"the disk is full: a stack needs {NEEDED_BYTES >> 20} MB free, and {tried} has less")
        self.path = Path(tempfile.mkdtemp(prefix=PREFIX, dir=roomy[0]))
        self._lock = os.open(self.path, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        locks.add(self._lock)
        (self.path / "sock").mkdir()

    def remove(self) -> None:
        wipe(self.path)
        locks.discard(self._lock)
        os.close(self._lock)


def remove_abandoned() -> list[Path]:
    """Removes this user's stack folders that no live process holds."""
    removed = []
    for folder in (folder for place in places() for folder in place.glob(f"{PREFIX}*")):
        try:
            lock = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            # A folder with no ``sock`` is being made, and is not locked yet.
            if os.fstat(lock).st_uid == os.geteuid() and (folder / "sock").exists():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
                removed.append(folder)
        except BlockingIOError:
            pass
        finally:
            os.close(lock)
    return removed
