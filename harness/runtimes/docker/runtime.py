"""Each instance in a container of its own. The services talk over TCP, on a loopback that only they share."""

import asyncio
import contextlib
import os
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import HOST, LOG_FOLDER, Blueprint, Event, Program, Runtime, ShellOutcome, Usage
from warroom.harness.runtimes.docker import engine, image, shell
from warroom.harness.runtimes.docker.confinement import LINKS, PREFIX, ROOT
from warroom.harness.runtimes.docker.engine import call
from warroom.harness.runtimes.docker.forwarder import DEADLINE_S, PortForwarder, listening
from warroom.harness.runtimes.docker.group import ContainerGroup
from warroom.harness.runtimes.docker.private import PrivateGroup
from warroom.services.conventions import NOBODY

FORWARDER = Program(
    ".forwarder",
    HOST,
    ("python", "-m", "warroom.services.host.forwarder", f"{ROOT}/{LINKS}/forwarder"),
    f"{LOG_FOLDER}/.forwarder",
)


class DockerRuntime(Runtime):
    inner_root = ROOT
    inner_prefix = PREFIX

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.file_owner = NOBODY if os.geteuid() == 0 else None
        self._programs: dict[str, Program] = {}
        self._forwarder: PortForwarder | None = None
        self._holds_group = False
        self._untouched = False

    async def _take_group(self) -> ContainerGroup:
        return await PrivateGroup.take(self.blueprint)

    async def open(self) -> None:
        self.group = await self._take_group()
        self._holds_group = True
        self.root, self.group.on_event = self.group.root, self._report
        for link in filter(None, map(self.group.link, self.group.containers)):
            link.disturbed.clear()  # What befell an earlier stack on this group is nothing to this one.
        self.template = await call(image.template, self.group.image)
        with listening(self.root / LINKS / "forwarder", socket.SOCK_SEQPACKET) as listener:
            await self.start(FORWARDER)
            control, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(listener), DEADLINE_S)
        (self.root / LINKS / "forwarder").unlink()
        self._forwarder = PortForwarder(control)
        self._untouched = True

    async def close(self) -> None:
        if self._holds_group:
            self._holds_group = False
            forwarder, self._forwarder = self._forwarder, None
            programs, self._programs = self._programs, {}
            self.group.on_event = lambda _: None
            with contextlib.closing(forwarder) if forwarder else contextlib.nullcontext():
                await self._release(programs)

    async def _release(self, programs: dict[str, Program]) -> None:
        assert isinstance(self.group, PrivateGroup)
        stops = [self.group.ask(program.owner, "stop", name=name) for name, program in programs.items()]
        failed = any(await asyncio.gather(*stops, return_exceptions=True))
        await self.group.release(untouched=self._untouched and not failed)

    def _report(self, event: Event) -> None:
        if event.instance != HOST:
            self.on_event(event)

    async def catch_up(self) -> None:
        if self._holds_group:
            await self.group.catch_up()

    def address(self, port: int) -> str:
        return f"127.0.0.1:{port}"

    def socket(self, port: int) -> Path:
        path = super().socket(port)
        if not self._holds_group:  # By now the folder may be another stack's.
            return Path("/nonexistent") / path.name
        if self._forwarder and port not in self._forwarder.ever_opened:
            self._forward(port)
        return path

    def _forward(self, port: int) -> None:
        if self._forwarder:
            self._forwarder.open(port, super().socket(port), self.address(port))

    async def start(self, program: Program) -> None:
        if not self._holds_group:
            raise HarnessError("the stack is closed")
        container = self.group.containers.get(program.owner)
        if program.name == program.owner and container and container.had_shell:
            await self.group.power_off(program.owner, discard=False)  # A fork would inherit whatever the shell did.
        try:
            link = await self.group.power_on(program.owner, program.version)
        except BaseException:
            self._untouched = False
            raise
        if port := self.blueprint.port_of(program.name):
            self._forward(port)
        self._programs[program.name] = program
        await link.start(program.name, program, ROOT)

    async def stop(self, name: str, number: int) -> None:
        if self.running(name) and self.group.is_paused(owner := self._programs[name].owner):
            await self.group.power_off(owner, discard=False)
        elif self.running(name):
            await self.group.ask(self._programs[name].owner, "stop", name=name, signal=int(number))
        if self._forwarder and (port := self.blueprint.port_of(name)):
            await self._forwarder.shut(port)

    async def signal(self, name: str, number: int) -> None:
        if self.running(name):
            await self.group.ask(self._programs[name].owner, "signal", name=name, signal=int(number))

    def running(self, name: str) -> bool:
        link = self.group.link(self._programs[name].owner) if name in self._programs else None
        return link is not None and name in link.running

    def _host_is_lost(self) -> bool:
        link = self.group.link(HOST)
        return not link or FORWARDER.name not in link.running or bool(link.disturbed) or self.group.is_paused(HOST)

    async def usage(self, helpers: Mapping[str, Sequence[int]]) -> dict[str, Usage]:
        if self._host_is_lost():  # Requests would fail, through no fault of the responder's.
            raise HarnessError("the stack's host container is gone, or has lost a program")
        by_owner: defaultdict[str, dict[str, Sequence[int]]] = defaultdict(dict)
        for name in filter(self.running, helpers):
            by_owner[self._programs[name].owner][name] = helpers[name]
        answers = await asyncio.gather(
            *(self.group.ask(owner, "usage", helpers=each) for owner, each in by_owner.items())
        )
        return {name: Usage(**figures) for answer in answers for name, figures in (answer or {}).items()}

    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        await self.catch_up()  # A container that is being restarted by hand has not ended.
        ended = set()
        for instance, container in list(self.group.containers.items()):
            if (link := container.link) and not container.had_shell:
                names = {instance} if link.closed else link.disturbed | ({instance} & set(closing))
                if names and not await call(engine.ran_out_of_memory, container.id):
                    ended |= names
        return ended

    async def power_off(self, instance: str, *, discard: bool) -> None:
        if self._holds_group:
            await self.group.power_off(instance, discard=discard)

    def shell(self, instance: str) -> Callable[[str], Awaitable[ShellOutcome]]:
        if not self._holds_group or not self.group.is_awake(instance):
            raise Refused(f"the container of {instance} is not running; restart the service")
        self._untouched = False
        self.group.containers[instance].had_shell = True
        return partial(shell.run, self.group, instance)
