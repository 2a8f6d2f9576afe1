"""A stack's process table. Responders see its own pids, so that a signal cannot name a process outside it."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from random import Random

from warroom.harness.runtimes.base import Program, Runtime


@dataclass
class Process:
    program: Program
    pid: int
    command: str
    hidden: bool = False
    """A hidden process stands for the world outside, such as the network. A responder cannot see or end it."""
    spinning: bool = False
    """This is true if the last tick measured that the process runs without pause."""

    @property
    def pauses_between_ticks(self) -> bool:
        """Says whether it is a spinning script, which is held so that a waiting stack costs no CPU. No server is."""
        return self.spinning and not self.hidden and self.program.name != self.program.owner


def _salt_of(seed: float) -> int:
    """Returns a number that depends only on the seed. Deriving it another way would change every episode's pids."""
    _version, state_words, _gauss = Random(seed).getstate()
    return int(state_words[1])


class Processes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._table: dict[str, Process] = {}
        self._salt = _salt_of(0)
        self._awake = 0

    def renumber(self, rng: Random) -> None:
        """Lets ``rng`` decide the pids, both of the running processes and of later ones."""
        self._salt = _salt_of(rng.random())
        for _, process in sorted(self._table.items()):
            process.pid = self._new_pid(process.program.name)

    def _new_pid(self, name: str) -> int:
        # Drawn by name, because programs that start together do so in no fixed order.
        earlier = self._table[name].pid if name in self._table else 0
        rng = Random(f"{self._salt} {name} {earlier}")
        taken = {process.pid for process in self._table.values()}
        while True:
            pid = rng.randrange(300, 32_000)
            if pid not in taken:
                return pid

    def pid_of(self, name: str) -> int | None:
        """Returns the pid that a program has, or last had."""
        return self._table[name].pid if name in self._table else None

    def live(self, owner: str | None = None) -> list[Process]:
        return [
            process
            for name, process in self._table.items()
            if self._runtime.running(name) and owner in (None, process.program.owner)
        ]

    async def start(self, program: Program, command: str, *, hidden: bool = False) -> Process:
        process = self._table[program.name] = Process(program, self._new_pid(program.name), command, hidden)
        await self._runtime.start(program)
        return process

    async def stop_all_of(self, owner: str) -> None:
        programs = [process.program for process in self.live(owner)]
        await asyncio.gather(*(self._runtime.stop(program.name, program.stop_signal) for program in programs))

    async def kill(self, process: Process) -> None:
        await self._runtime.stop(process.program.name, process.program.kill_signal)

    @asynccontextmanager
    async def awake(self) -> AsyncIterator[None]:
        self._awake += 1
        try:
            await self._signal_paused(signal.SIGCONT)
            yield
        finally:
            self._awake -= 1
            if not self._awake:
                await self._signal_paused(signal.SIGSTOP)

    async def _signal_paused(self, number: int) -> None:
        for process in self.live():
            if process.pauses_between_ticks:
                await self._runtime.signal(process.program.name, number)
