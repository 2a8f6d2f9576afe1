"""Keeps a forked child from holding on to its parent's stacks.

A stack is cleared away when its link to the supervisor closes, and a session ends when its connection does. Neither
would happen while a child held a copy of the descriptor.
"""

import contextlib
import os
import socket
import stat

from warroom.harness.runtimes import folders

_links: set[tuple[int, int]] = set()


def close_in_forks(descriptor: int) -> None:
    """Marks a socket that has no address in a stack's folder."""
    status = os.fstat(descriptor)
    _links.add((status.st_dev, status.st_ino))


def _belongs_to_a_stack(descriptor: int) -> bool:
    status = os.fstat(descriptor)
    if descriptor in folders.locks or (status.st_dev, status.st_ino) in _links:
        return True
    if not stat.S_ISSOCK(status.st_mode):
        return False
    # Without SOCK_NONBLOCK, a default timeout would change the descriptor's mode, which the parent shares.
    kind = socket.SOCK_STREAM | getattr(socket, "SOCK_NONBLOCK", 0)
    with socket.socket(socket.AF_UNIX, kind, 0, os.dup(descriptor)) as copy:
        return folders.PREFIX in str(copy.getsockname()) or folders.PREFIX in str(copy.getpeername())


def _let_go() -> None:
    """Points the stacks' descriptors at /dev/null. Were one closed, its old owner might later close another's file."""
    if not (folders.locks or _links):
        return
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            if _belongs_to_a_stack(descriptor):
                os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)
    folders.locks.clear()
    _links.clear()


os.register_at_fork(after_in_child=_let_go)
