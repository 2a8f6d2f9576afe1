"""How much of the machine this process may use."""

import contextlib
import math
import os
import resource
import sys
from collections.abc import Iterator
from pathlib import Path

OPEN_FILES = 65_536
"""A session takes about 16. Programs inherit the limit, and some size their tables by it."""


def _quota(folder: Path) -> float:
    """Returns a cgroup's CPU quota in cores, under version 2 or version 1."""
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with contextlib.suppress(OSError):
            quota, period = " ".join((folder / name).read_text() for name in names).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf


def _cgroups(root: Path) -> Iterator[Path]:
    """Yields this process's CPU cgroup and all above it, since a container has its own mounted at the top."""
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (root / "sys/fs/cgroup" / controllers / each for each in (own, *own.parents))


def cores(root: Path = Path("/")) -> int:
    """Returns how many cores this process can keep busy, given its affinity and its cgroups' quotas."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return math.ceil(min([allowed, *map(_quota, _cgroups(root))]))


def raise_open_files_limit() -> None:
    """Raises the soft limit on open files, since the usual 1,024 would fail requests at about 64 sessions."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):  # macOS may allow less than its hard limit says.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
