"""The runtime on the containers of ``docker-compose.yml``, for an API that runs as one of them.

The containers and their programs outlive a stack, and the API too. The next stack clears them when it opens.
"""

import asyncio
import contextlib
import signal
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import orjson

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, LOG_FOLDER, Blueprint, Event, Program
from warroom.harness.runtimes.docker.compose_group import ComposeGroup
from warroom.harness.runtimes.docker.confinement import ROOT, service_of
from warroom.harness.runtimes.docker.engine import call
from warroom.harness.runtimes.docker.runtime import DockerRuntime
from warroom.harness.runtimes.link import launch_request
from warroom.services.conventions import UNITS_FOLDER

INGRESS = "ingress"
IN_FLIGHT_S = 1

_groups: dict[asyncio.AbstractEventLoop, ComposeGroup] = {}


class ComposeRuntime(DockerRuntime):
    is_public = True
    group: ComposeGroup

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self._shutting: set[asyncio.Task[None]] = set()

    async def _take_group(self) -> ComposeGroup:
        loop = asyncio.get_running_loop()
        if loop not in _groups:
            group = await call(ComposeGroup, self.blueprint)
            await group.listen()
            _groups[loop] = group
        await _groups[loop].reset()
        return _groups[loop]

    async def _release(self, programs: dict[str, Program]) -> None:
        """Leaves the programs running, so that the shop goes on serving while the API is away."""
        for task in self._shutting:
            task.cancel()
        await asyncio.gather(*self._shutting, return_exceptions=True)

    def _owner_of(self, port: int) -> str:
        return self.blueprint.instance_at(port) or HOST

    def _real_port(self, port: int) -> int:
        """Returns the port that is really bound, which is the same in every container of a service."""
        instance = self.blueprint.instance_at(port)
        return self.blueprint.services[service_of(instance)].port if instance else port

    def address(self, port: int) -> str:
        return f"{self.group.host_name(self._owner_of(port))}:{self._real_port(port)}"

    def listen_address(self, port: int, owner: str) -> str:
        """Gives another instance's port as that instance's address, which is no more to be had than on one machine."""
        if self.blueprint.instance_at(port) in (None, owner):
            return f"0.0.0.0:{self._real_port(port)}"
        return self.address(port)

    def numeric_address(self, port: int) -> str | None:
        owner = self._owner_of(port)
        ip = self.group.containers[owner].ip if self.group.link(owner) else ""
        return f"{ip}:{self._real_port(port)}" if ip else None

    async def start(self, program: Program) -> None:
        await super().start(program)
        if program.name in (program.owner, INGRESS):
            self._unit(program).write_bytes(orjson.dumps(launch_request(program.name, program, ROOT)))

    def _unit(self, program: Program) -> Path:
        """Returns the file from which a container starts a program by itself. Its host name is its short id."""
        return self.root / UNITS_FOLDER / f"{self.group.containers[program.owner].id[:12]}.{program.name}"

    async def publish_port(self, port: int | None) -> None:
        if port is not None:
            argv = ("python", "-m", "warroom.services.host.ingress", f"0.0.0.0:{port}", self.address(port))
            await self.start(Program(INGRESS, HOST, argv, f"{LOG_FOLDER}/{INGRESS}"))
        elif program := self._programs.get(INGRESS):
            await self.stop(INGRESS, program.stop_signal)

    @contextlib.asynccontextmanager
    async def holding_outsiders(self) -> AsyncIterator[None]:
        await self.signal(INGRESS, signal.SIGSTOP)
        try:
            # The requests that were let in already get their answers, which then wait in the ingress's sockets.
            await asyncio.sleep(IN_FLIGHT_S)
            yield
        finally:
            await self.signal(INGRESS, signal.SIGCONT)

    def _report(self, event: Event) -> None:
        if event.kind in ("stopped", "paused", "unpaused") and (port := self.blueprint.port_of(event.instance)):
            self._shutting.add(task := asyncio.create_task(self._shut_while_down(event.instance, port)))
            task.add_done_callback(self._shutting.discard)
        super()._report(event)

    async def _shut_while_down(self, instance: str, port: int) -> None:
        """Keeps the harness from waiting on a name that is gone, or on a paused container that accepts connections."""
        if self._forwarder and not self.group.is_awake(instance):
            with contextlib.suppress(HarnessError):  # The next tick finds out that the host container is gone.
                await self._forwarder.shut(port)
        if self.group.is_awake(instance):
            self._forward(port)

    async def power_off_empty(self) -> None:
        links = {instance: self.group.link(instance) for instance in self.group.containers}
        empty = [instance for instance, link in links.items() if link and link.was_used and not link.running]
        await asyncio.gather(*(self.power_off(instance, discard=False) for instance in empty))

    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        """Counts only the loss of the host container, since what is done to the others is a change by hand."""
        return {HOST} if self._host_is_lost() else set()
