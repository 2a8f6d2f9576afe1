"""Removes the containers and folders of a harness that has ended, however it ended."""

import atexit
import contextlib
import fcntl
import os
import secrets
import socket
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from typing import Any

from warroom.harness.runtimes import folders
from warroom.harness.runtimes.docker import engine

HOME, OWNER, FOLDER = "warroom.home", "warroom.owner", "warroom.folder"
EXIT_DEADLINE_S = 60
# A shell waits at no cost. After a kill it gives the engine a moment to finish what the harness had asked for.
_WAIT_THEN_RUN = 'read -r _ || sleep 1; exec "$@"'
_SWEEP = f"import sys, {__name__} as leftovers; leftovers.sweep(sys.argv[1])"
_sweeper_lock = threading.Lock()


def _home() -> str:
    """Names this user on this host. Only from there can a folder's lock tell whether its harness lives."""
    return f"{os.geteuid()}@{socket.gethostname()}"


@cache
def _sweeper(pid: int) -> str:
    owner = secrets.token_hex(8)
    sweeper = subprocess.Popen(
        ["/bin/sh", "-c", _WAIT_THEN_RUN, "warroom-sweeper", sys.executable, "-P", "-c", _SWEEP, owner],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not end it.
    )

    @atexit.register
    def sweep_now() -> None:
        if os.getpid() == pid:
            with contextlib.suppress(subprocess.TimeoutExpired):
                sweeper.communicate(b"\n", EXIT_DEADLINE_S)

    return owner


def claim() -> dict[str, str]:
    """Returns the labels that have a container removed when this process ends."""
    with _sweeper_lock:
        return {HOME: _home(), OWNER: _sweeper(os.getpid())}


def _labelled(label: str, value: str) -> list[dict[str, Any]]:
    return list(engine.api().containers(all=True, filters={"label": f"{label}={value}"}))


def _remove(containers: list[dict[str, Any]]) -> list[str]:
    list(engine.threads.map(engine.remove, [each["Id"] for each in containers]))
    for folder in {Path(each["Labels"].get(FOLDER, "")) for each in containers}:
        if folder.name.startswith(folders.PREFIX):
            folders.wipe(folder)
    return [each["Names"][0].lstrip("/") for each in containers]


def sweep(owner: str) -> None:
    for _ in range(10):
        if not _remove(_labelled(OWNER, owner)):
            break
    folders.remove_abandoned()


def is_held(folder: str) -> bool:
    try:
        lock = os.open(folder, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(lock)
    return False


def remove_abandoned() -> list[str]:
    """Removes this user's containers whose harness was killed together with its sweeper. Returns their names."""
    ours = [each for each in _labelled(HOME, _home()) if FOLDER in each["Labels"]]
    return _remove([each for each in ours if not is_held(each["Labels"][FOLDER])])
