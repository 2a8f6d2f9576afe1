"""Reads the kernel's figures for a program, with all its threads and the processes that it forked."""

import contextlib
import os
from typing import Any

import psutil

_CLOCK_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


def _read(path: str) -> bytes:
    """Returns the content of a file of /proc, or nothing if its thread has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError), open(path, "rb", buffering=0) as file:
        return file.read()
    return b""


def _stat(folder: str) -> list[bytes]:
    """Returns the fields after the command's name: the state is the first, and the CPU times the 12th to 15th."""
    return _read(f"{folder}/stat").rpartition(b")")[2].split()


def _threads(pid: int) -> list[str]:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    return []


def _family(pid: int) -> dict[int, list[str]]:
    """Returns the threads' folders of a process and of each of its descendants."""
    family = {pid: _threads(pid)}
    for thread in family[pid]:
        for child in _read(f"{thread}/children").split():
            family |= _family(int(child))
    return family


def usage(process: psutil.Process, helpers: list[int]) -> dict[str, Any]:
    """Returns a program's memory, and the CPU time and state of it and its ``helpers`` or else its descendants.

    A program that sleeps is "running" while any of their threads has a core or waits for one.
    """
    with process.oneshot():
        memory_bytes, state = process.memory_info().rss, process.status()
    family = {pid: [f"/proc/{pid}"] for pid in (process.pid, *helpers)} if helpers else _family(process.pid)
    stats = [_stat(f"/proc/{pid}") for pid in family]
    # A turn can pass from one thread to another between two reads, so the threads are read twice over.
    threads = [thread for threads in family.values() if len(threads) > 1 for thread in (*threads, *threads)]
    if state == psutil.STATUS_SLEEPING and any(stat[:1] == [b"R"] for stat in (*stats, *map(_stat, threads))):
        state = psutil.STATUS_RUNNING
    cpu_ticks = sum(int(ticks) for stat in stats for ticks in stat[11:15])
    return {"cpu_s": cpu_ticks / _CLOCK_TICKS_A_SECOND, "memory_bytes": memory_bytes, "state": state}
