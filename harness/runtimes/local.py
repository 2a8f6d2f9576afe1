"""The default runtime: plain processes, which talk over Unix sockets in the stack's private folder."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence

from warroom.harness.runtimes import programs
from warroom.harness.runtimes.base import Blueprint, Program, Runtime, Usage
from warroom.harness.runtimes.folders import StackFolder, remove_abandoned
from warroom.harness.runtimes.forks import close_in_forks
from warroom.harness.runtimes.link import SupervisorLink
from warroom.services.conventions import NOBODY

_links: dict[asyncio.AbstractEventLoop, SupervisorLink] = {}
_linking: dict[asyncio.AbstractEventLoop, asyncio.Lock] = {}


async def shared_supervisor() -> SupervisorLink:
    """Returns the one supervisor of this event loop's stacks, whose Python services all share its memory."""
    loop = asyncio.get_running_loop()
    async with _linking.setdefault(loop, asyncio.Lock()):
        if loop not in _links or _links[loop].closed:
            ours, theirs = socket.socketpair()
            close_in_forks(ours.fileno())
            with theirs:
                subprocess.Popen(
                    [sys.executable, "-P", "-m", "warroom.services.host.supervisor", str(theirs.fileno())],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env={name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ},
                    cwd="/",
                    start_new_session=True,  # Ctrl-C must not end it before it has cleaned up.
                )
            _links[loop] = SupervisorLink(*await asyncio.open_unix_connection(sock=ours))
            await asyncio.to_thread(remove_abandoned)
        return _links[loop]


class LocalRuntime(Runtime):
    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self._folder: StackFolder | None = None
        self._programs: dict[str, Program] = {}

    async def open(self) -> None:
        self._link = await shared_supervisor()
        self.inner_prefix = str(await asyncio.to_thread(programs.programs))
        self.template = await asyncio.to_thread(programs.template)
        self._folder = StackFolder()
        self.root = self._folder.path
        self.inner_root = str(self.root)
        await self._link.call("adopt", folder=self.inner_root)
        if os.geteuid() == 0:
            self.file_owner = NOBODY
            os.chown(self.root, 0, NOBODY)
            os.chmod(self.root, 0o750)
            os.chown(self.root / "sock", NOBODY, NOBODY)

    async def close(self) -> None:
        if folder := self._folder:
            self._folder = None
            stops = (self.stop(name, program.kill_signal) for name, program in self._programs.items())
            await asyncio.gather(*stops, return_exceptions=True)
            await asyncio.to_thread(folder.remove)

    def _key(self, name: str) -> str:
        return f"{self.inner_root}:{name}"

    def address(self, port: int) -> str:
        return f"unix:{self.socket(port)}"

    async def start(self, program: Program) -> None:
        for port in program.ports:
            self._free(port)
        self._programs[program.name] = program
        # Python stays with the harness's user: nobody may be unable to read the interpreter's own library.
        user = None if program.argv[0] == "python" else self.file_owner
        await self._link.start(self._key(program.name), program, self.inner_root, user)

    def _free(self, port: int) -> None:
        """Removes a socket file that has outlived its listener, so that only a live one keeps a port taken."""
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            try:
                probe.connect(str(self.socket(port)))
            except ConnectionRefusedError:
                self.socket(port).unlink()
            except (FileNotFoundError, BlockingIOError):
                pass

    async def stop(self, name: str, number: int) -> None:
        if self.running(name):
            await self._link.call("stop", name=self._key(name), signal=int(number))

    async def signal(self, name: str, number: int) -> None:
        await self._link.call("signal", name=self._key(name), signal=int(number))

    def running(self, name: str) -> bool:
        return self._key(name) in self._link.running

    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        if self._link.closed:
            return {"the supervisor"}
        return {name for name in self._programs if self._key(name) in self._link.disturbed} | set(closing)

    async def usage(self, helpers: Mapping[str, Sequence[int]]) -> dict[str, Usage]:
        figures = await self._link.usage({self._key(name): pids for name, pids in helpers.items()})
        return {key.rpartition(":")[2]: usage for key, usage in figures.items()}
