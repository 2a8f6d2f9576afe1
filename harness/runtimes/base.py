"""The interface of a runtime.

A stack is one logical machine: programs with logical ports, and one folder. A runtime says where those really are.
"""

import contextlib
import signal
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from warroom.harness.errors import Refused
from warroom.harness.records.topology import MAX_REPLICAS

LOG_FOLDER = "var/log"
HOST = "host"
"""This owns the programs that belong to no service, and so outlive every restart."""


@dataclass(frozen=True)
class Placement:
    """What a runtime needs to know of one service."""

    port: int
    """The first instance listens here, and each further one on the next port."""
    memory_limit_mb: int
    scalable: bool = False
    is_store: bool = False
    """A store keeps data, and its full config holds an administrator's password."""
    state_folder: str = ""
    """The service may write here, beside its log."""
    socket_name: str = ""
    """The service's clients expect its Unix socket to have this name, if not just its port."""


@dataclass(frozen=True)
class Blueprint:
    """The services that a runtime is to run."""

    services: Mapping[str, Placement]

    @property
    def stores(self) -> list[str]:
        return [name for name, placement in self.services.items() if placement.is_store]

    @property
    def first_instances(self) -> list[str]:
        return [f"{name}-1" if placement.scalable else name for name, placement in self.services.items()]

    def instance_at(self, port: int) -> str | None:
        """Returns the instance whose port that is, or None."""
        for service, placement in self.services.items():
            number = port - placement.port + 1
            if placement.scalable and 1 <= number <= MAX_REPLICAS:
                return f"{service}-{number}"
            if number == 1:
                return service
        return None

    def port_of(self, instance: str) -> int | None:
        """Returns the port of an instance, or None if that is not an instance's name."""
        service, _, number = instance.partition("-")
        placement = self.services.get(service)
        if placement is None:
            return None
        if placement.scalable:
            return placement.port + int(number) - 1 if number.isdecimal() else None
        return None if number else placement.port


@dataclass(frozen=True)
class Program:
    name: str
    owner: str
    """The program runs in this instance, or on HOST. An instance's main program has the instance's name."""
    argv: tuple[str, ...]
    """This is ``python SCRIPT ...``, ``python -m MODULE ...`` (which calls its ``main``) or a binary's inner path."""
    log: str
    """The output goes to this path, which is relative to the stack's folder."""
    env: Mapping[str, str] = field(default_factory=dict)
    ports: tuple[int, ...] = ()
    stop_signal: int = signal.SIGKILL
    kill_signal: int = signal.SIGKILL
    data_limit_mb: int = 0
    version: str = ""


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    memory_bytes: int
    state: str
    """The state is in psutil's words, and "running" while any thread of the program or its helpers wants a core."""


@dataclass(frozen=True)
class ShellOutcome:
    output: str
    notes: list[str]
    """These say how the command ended, if that was not well."""
    altered_programs: bool


@dataclass(frozen=True)
class Event:
    """Something that a person, and not the harness, has done to an instance's container."""

    kind: Literal["starting", "started", "stopped", "paused", "unpaused", "removed", "killed"]
    """A container has ``started`` once it can be told what to run, which is a moment after ``starting``."""
    instance: str
    program: str = ""
    """This names the program that was killed, in a container that goes on running."""


class Runtime(ABC):
    """Runs the programs of one stack."""

    root: Path
    """This is the stack's folder, as the harness sees it."""
    inner_root: str
    """This is the same folder, as the stack's programs see it."""
    inner_prefix: str
    """The programs find ``bin/postgres``, ``bin/redis-server`` and ``sbin/nginx`` under this path."""
    template: Path
    """This is what ``services/db/template.py`` built, as the harness sees it."""
    file_owner: int | None = None
    """The servers' writable folders must belong to this user, if that is not the harness's own."""
    is_public = False
    """This is true if people operate the stack with tools of their own, and clients outside it send it requests."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.on_event: Callable[[Event], None] = lambda _: None
        """The runtime calls this for each event, and does not itself start what a new container should run."""
        self._socket_names = {each.port: each.socket_name for each in blueprint.services.values()}

    @abstractmethod
    async def open(self) -> None:
        """Sets the runtime's paths and ``file_owner``. ``root`` is then empty but for a ``sock`` folder."""

    @abstractmethod
    async def close(self) -> None:
        """Leaves nothing of the stack. It is safe after a failed ``open``."""

    @abstractmethod
    def address(self, port: int) -> str:
        """Returns the address of a logical port for the stack's programs: ``unix:PATH`` or ``HOST:PORT``."""

    def listen_address(self, port: int, owner: str) -> str:
        """Returns the address that a program of that instance, or of HOST, binds in order to serve a logical port."""
        return self.address(port)

    def numeric_address(self, port: int) -> str | None:
        """Returns the address of a logical port with no name to look up, or None while its container is down."""
        return self.address(port)

    def socket(self, port: int) -> Path:
        """Returns the Unix socket by which the harness reaches a logical port."""
        return self.root / "sock" / (self._socket_names.get(port) or str(port))

    @abstractmethod
    async def start(self, program: Program) -> None:
        """Launches a program, bringing up its owner if need be. It may not be ready yet."""

    @abstractmethod
    async def stop(self, name: str, number: int) -> None:
        """Signals a program and waits for its end. Does nothing if it is not running."""

    @abstractmethod
    async def signal(self, name: str, number: int) -> None: ...

    @abstractmethod
    def running(self, name: str) -> bool: ...

    @abstractmethod
    async def usage(self, helpers: Mapping[str, Sequence[int]]) -> dict[str, Usage]:
        """Returns the figures of each named program that runs, with the CPU time of the given pids that it forked."""

    @abstractmethod
    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        """Names what has been ended or stopped by neither the harness, a responder, nor a limit of the stack.

        ``closing`` are programs that still run, and say that they have been told to end.
        """

    async def power_off(self, instance: str, *, discard: bool) -> None:  # noqa: B027
        """Shuts down an instance whose programs have ended. ``discard`` means that it is replaced, not restarted."""

    async def catch_up(self) -> None:  # noqa: B027
        """Waits until all that has been done to the containers so far has been reported to ``on_event``."""

    async def power_off_empty(self) -> None:  # noqa: B027
        """Shuts down the containers in which no program is left, if people would look for that."""

    async def publish_port(self, port: int | None) -> None:  # noqa: B027
        """Lets clients outside a public stack reach that logical port, or, given None, no port."""

    @contextlib.asynccontextmanager
    async def holding_outsiders(self) -> AsyncIterator[None]:
        """Keeps the requests of clients outside the stack waiting meanwhile."""
        yield

    def shell(self, instance: str) -> Callable[[str], Awaitable[ShellOutcome]]:
        """Returns a function that runs a command inside an instance. Raises Refused if nothing can."""
        raise Refused("shell needs the docker runtime: on local it would run on your own machine, unconfined")
