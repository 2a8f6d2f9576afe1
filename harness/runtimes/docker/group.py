"""The containers that a stack runs in, each linked to its supervisor, and the folder that they mount."""

import asyncio
import contextlib
import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import HOST, Blueprint, Event
from warroom.harness.runtimes.docker import confinement, engine
from warroom.harness.runtimes.docker.engine import api, call
from warroom.harness.runtimes.docker.forwarder import listening
from warroom.harness.runtimes.folders import wipe
from warroom.harness.runtimes.link import SupervisorLink
from warroom.harness.waiting import until
from warroom.services.conventions import INIT_SOCKET

BOOT_DEADLINE_S = 120
BOOT_CHECK_EVERY_S = 2
GREETING_DEADLINE_S = 10


@dataclass
class Container:
    id: str
    name: str
    link: SupervisorLink | None = None
    """A link that is here and closed was not closed by the harness."""
    linked_at_ns: int = 0
    linked_start: str = ""
    """The container was started at this time, by the engine's account, when it last linked up."""
    ip: str = ""
    """This is the container's own address, if it has a network of its own."""
    paused: bool = False
    had_shell: bool = False
    """This is true if a shell has run in the container since it last started."""
    booted: asyncio.Event | None = None
    """This is there while the harness itself starts the container, and is set once that has linked up."""


class ContainerGroup(ABC):
    root: Path
    image: str

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.initial_instances = (HOST, *blueprint.first_instances)
        """A new stack has these containers."""
        self.containers: dict[str, Container] = {}
        self.on_event: Callable[[Event], None] = lambda _: None
        self._busy: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._server: asyncio.Server | None = None

    @abstractmethod
    def _name(self, instance: str, version: str) -> str: ...

    @abstractmethod
    def _create(self, instance: str, name: str) -> str:
        """Makes an instance's container, and returns its id. It blocks while it asks the engine."""

    @abstractmethod
    async def _identify(self, name: str) -> tuple[str, dict[str, Any]]:
        """Returns the instance that calls itself so, and ``docker inspect``'s account of it. Raises Refused."""

    async def listen(self) -> None:
        """Lets the containers' supervisors link up, whoever has started them."""
        self._server = await asyncio.start_unix_server(self._greet, sock=listening(self.root / INIT_SOCKET))

    async def _greet(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Takes a supervisor's first line. A shell can send one too, so a container is believed once in each start."""
        try:
            greeting = orjson.loads(await asyncio.wait_for(reader.readline(), GREETING_DEADLINE_S))
            running, (instance, facts) = set(greeting["running"]), await self._identify(str(greeting["name"]))
            container, state = self.containers[instance], facts["State"]
            if self.link(instance) or not state["Running"] or state["StartedAt"] == container.linked_start:
                raise Refused(f"{instance} has linked up already")
        except Refused as refusal:
            writer.write(orjson.dumps({"op": "refuse", "reason": f"Not starting: {refusal}."}) + b"\n")
            writer.close()
        except (HarnessError, OSError, ValueError, KeyError, TypeError):
            writer.close()
        else:
            container.linked_start = state["StartedAt"]
            container.link = link = SupervisorLink(reader, writer)
            container.linked_at_ns, container.paused, container.had_shell = time.time_ns(), False, False
            link.running = running
            self._linked(instance, link)
            if container.booted:
                container.booted.set()
            else:
                self.on_event(Event("started", instance))

    def _linked(self, instance: str, link: SupervisorLink) -> None:  # noqa: B027
        """Learns of each new link."""

    def link(self, instance: str) -> SupervisorLink | None:
        """Returns the link to an instance's supervisor, or None unless its container is up."""
        container = self.containers.get(instance)
        link = container.link if container else None
        return link if link and not link.closed else None

    def is_paused(self, instance: str) -> bool:
        return instance in self.containers and self.containers[instance].paused

    def is_awake(self, instance: str) -> bool:
        """Says whether an instance's container is up, and not paused."""
        return bool(self.link(instance)) and not self.is_paused(instance)

    async def ask(self, instance: str, op: str, **arguments: Any) -> Any:
        """Calls an instance's supervisor. Returns None if the container is down or paused, which a restart mends."""
        if (link := self.link(instance)) and not self.is_paused(instance):
            try:
                return await link.call(op, **arguments)
            except HarnessError:
                if link.closed:
                    return None
                if not self.containers[instance].had_shell:
                    raise
                await self.power_off(instance, discard=False)
        return None

    async def catch_up(self) -> None:
        """Waits for each container that was started by hand to link up."""
        for instance, container in list(self.containers.items()):
            if container.link and container.link.closed:
                await self._await_link(instance, container)

    async def _await_link(self, instance: str, container: Container) -> None:
        async def decided() -> bool:
            return bool(self.link(instance)) or not await call(engine.is_running, container.id)

        await until(decided, BOOT_DEADLINE_S)

    async def power_on(self, instance: str, version: str = "") -> SupervisorLink:
        """Creates and starts the instance's container as far as need be."""
        if self.is_paused(instance):
            await self.power_off(instance, discard=False)
        async with self._busy[instance]:
            name = self._name(instance, version)
            link = self.link(instance) or await self._boot(instance, name)
            container = self.containers[instance]
            if version and container.name != name:
                await call(api().rename, container.id, name)
                container.name = name
            return link

    async def power_off(self, instance: str, *, discard: bool) -> None:
        async with self._busy[instance]:
            if container := self.containers.get(instance):
                link, container.link = container.link, None
                if discard:
                    del self.containers[instance]
                try:
                    await call(engine.remove if discard else engine.stop, container.id)
                finally:
                    if link:  # Not sooner: a supervisor that is clearing up after its link ignores SIGTERM.
                        link.close()
                container.had_shell = container.paused = False

    async def _boot(self, instance: str, name: str) -> SupervisorLink:
        container = self.containers.get(instance)
        if container and container.link:  # It ended by itself, or is about to.
            container.link = None
            await call(engine.stop, container.id)
        if not container or not await call(api().containers, all=True, filters={"id": container.id}):
            container = self.containers[instance] = Container(await call(self._create, instance, name), name)
        container.booted = booted = asyncio.Event()
        try:
            await call(api().start, container.id)
            deadline = time.monotonic() + BOOT_DEADLINE_S
            while not (link := self.link(instance)):
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(booted.wait(), BOOT_CHECK_EVERY_S)
                    booted.clear()
                    continue
                if time.monotonic() > deadline or not await call(engine.is_running, container.id):
                    log_tail = (await call(api().logs, container.id, tail=3)).decode(errors="replace")
                    raise HarnessError(
                        f"the container {name} did not link up. The engine must run on this kernel, with no "
                        f"remapping of users; elsewhere use the local runtime, or docker compose.\n{log_tail}"
                    )
        finally:
            container.booted = None
        return link

    async def _discard_added(self) -> None:
        added = [instance for instance in self.containers if instance not in self.initial_instances]
        await asyncio.gather(*(self.power_off(instance, discard=True) for instance in added))

    def _empty_folder(self) -> None:
        """Leaves only what the containers have mounted, as it was when new."""
        kept = {self.root / name for name in ("sock", *confinement.folders(self.blueprint))}
        secret = confinement.secret_folders(self.blueprint)
        for folder in sorted(kept):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700 if folder.relative_to(self.root).as_posix() in secret else 0o755)
            os.chown(folder, *confinement.user())
        for folder in (self.root, *kept):
            for path in set(folder.iterdir()) - kept - {self.root / INIT_SOCKET}:
                wipe(path)
