"""What the benchmarks share: a server to measure, the cost of a process tree, and one way to print a figure."""

import contextlib
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import psutil

from warroom.agents.training.seeds import HELD_OUT_FROM

WARROOM = str(Path(sys.executable).with_name("warroom"))
FIRST_SEED = HELD_OUT_FROM
"""Nothing was developed or tuned on seeds from here up."""


def show(measure: str, value: float, unit: str, beside: str = "") -> None:
    if value >= 1000:
        decimals = 0
    elif value >= 10:
        decimals = 1
    else:
        decimals = 2
    print(f"{measure:<62}{value:>10,.{decimals}f} {unit:<8}{beside}", flush=True)


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


@contextlib.contextmanager
def server(*arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    """Starts a server, and yields its URL and its process once it answers /health."""
    with subprocess.Popen([WARROOM, "up", "--port", "0", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            url = process.stdout.readline().split()[-1]
            httpx.get(f"{url}/health").raise_for_status()
            yield url, psutil.Process(process.pid)
        finally:
            process.send_signal(signal.SIGINT)


def total(processes: list[psutil.Process], figure: Callable[[psutil.Process], float]) -> float:
    found = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            found += figure(process)
    return found


def pss_mb(processes: list[psutil.Process]) -> float:
    return total(processes, lambda process: process.memory_full_info().pss) / 1e6
