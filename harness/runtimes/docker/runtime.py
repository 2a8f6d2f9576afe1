"""Each instance in a container of its own. The services talk over TCP, on a loopback that only they share."""

import asyncio
import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import HOST, Program, Runtime, ShellOutcome, Usage
from warroom.harness.runtimes.docker import engine, image, shell
from warroom.harness.runtimes.docker.confinement import LINKS, PREFIX, ROOT, port_of
from warroom.harness.runtimes.docker.door import DEADLINE_S, Door, listening
from warroom.harness.runtimes.docker.engine import call
from warroom.harness.runtimes.docker.private import PrivateRack
from warroom.harness.runtimes.docker.rack import Rack
from warroom.services.layout import LOG_FOLDER, NOBODY

DOOR = Program(
    ".door", HOST, ("python", "-m", "warroom.services.host.door", f"{ROOT}/{LINKS}/door"), f"{LOG_FOLDER}/.door"
)


class DockerRuntime(Runtime):
    inner_root = ROOT
    inner_prefix = PREFIX

    def __init__(self) -> None:
        self.file_owner = NOBODY if os.geteuid() == 0 else None
        self._programs: dict[str, Program] = {}
        self._door: Door | None = None
        self._holds_rack = False
        self._untouched = False

    async def _take_rack(self) -> Rack:
        return await PrivateRack.take()

    async def open(self) -> None:
        self.rack = await self._take_rack()
        self._holds_rack = True
        self.root = self.rack.root
        for link in filter(None, map(self.rack.link, self.rack.containers)):
            link.disturbed.clear()  # What befell an earlier stack on this rack is nothing to this one.
        self.template = await call(image.template, self.rack.image)
        with listening(self.root / LINKS / "door", socket.SOCK_SEQPACKET) as listener:
            await self.start(DOOR)
            control, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(listener), DEADLINE_S)
        (self.root / LINKS / "door").unlink()
        self._door = Door(control)
        self._untouched = True

    async def close(self) -> None:
        if self._holds_rack:
            self._holds_rack = False
            door, self._door = self._door, None
            programs, self._programs = self._programs, {}
            stops = [
                self.ask(program.owner, "stop", name=name, signal=int(program.kill_signal))
                for name, program in programs.items()
            ]
            failed = any(await asyncio.gather(*stops, return_exceptions=True))
            if door:
                door.close()
            await self.rack.release(untouched=self._untouched and not failed)

    def address(self, port: int) -> str:
        return f"127.0.0.1:{port}"

    def socket(self, port: int) -> Path:
        path = super().socket(port)
        if not self._holds_rack:  # By now the folder may be another stack's.
            return Path("/nonexistent") / path.name
        if self._door and port not in self._door.known:
            self._door.open(port, path)
        return path

    async def ask(self, instance: str, op: str, **arguments: Any) -> Any:
        """None if the container is down. That is the stack's trouble, and a restart mends it."""
        if link := self.rack.link(instance):
            try:
                return await link.call(op, **arguments)
            except HarnessError:
                if not link.closed and not self.rack.containers[instance].had_shell:
                    raise
                await self.rack.power_off(instance, discard=False)
        return None

    async def start(self, program: Program) -> None:
        if not self._holds_rack:
            raise HarnessError("the stack is closed")
        container = self.rack.containers.get(program.owner)
        if program.name == program.owner and container and container.had_shell:
            await self.rack.power_off(program.owner, discard=False)  # A fork would inherit whatever the shell did.
        try:
            link = await self.rack.power_on(program.owner, program.version)
        except BaseException:
            self._untouched = False
            raise
        if self._door and (port := port_of(program.name)):
            self._door.open(port, super().socket(port))
        self._programs[program.name] = program
        await link.start(program.name, program, ROOT)

    async def stop(self, name: str, number: int) -> None:
        if self.running(name):
            await self.ask(self._programs[name].owner, "stop", name=name, signal=int(number))
        if self._door and (port := port_of(name)):
            await self._door.shut(port)

    async def signal(self, name: str, number: int) -> None:
        if self.running(name):
            await self.ask(self._programs[name].owner, "signal", name=name, signal=int(number))

    def running(self, name: str) -> bool:
        link = self.rack.link(self._programs[name].owner) if name in self._programs else None
        return link is not None and name in link.running

    async def usage(self, helpers: Mapping[str, Sequence[int]]) -> dict[str, Usage]:
        if not self.running(DOOR.name):  # Every request would fail, through no fault of the responder's.
            raise HarnessError("the stack's host container is gone")
        by_owner: defaultdict[str, dict[str, Sequence[int]]] = defaultdict(dict)
        for name in filter(self.running, helpers):
            by_owner[self._programs[name].owner][name] = helpers[name]
        answers = await asyncio.gather(*(self.ask(owner, "usage", helpers=each) for owner, each in by_owner.items()))
        return {name: Usage(**figures) for answer in answers for name, figures in (answer or {}).items()}

    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        ended = set()
        for instance, container in list(self.rack.containers.items()):
            if (link := container.link) and not container.had_shell:
                names = {instance} if link.closed else link.disturbed | ({instance} & set(closing))
                if names and not await call(engine.ran_out_of_memory, container.id):
                    ended |= names
        return ended

    async def power_off(self, instance: str, *, discard: bool) -> None:
        if self._holds_rack:
            await self.rack.power_off(instance, discard=discard)

    def shell(self, instance: str) -> Callable[[str], Awaitable[ShellOutcome]]:
        if not self._holds_rack or not self.rack.link(instance):
            raise Refused(f"the container of {instance} is not running; restart the service")
        self._untouched = False
        self.rack.containers[instance].had_shell = True
        return partial(shell.run, self, instance)
