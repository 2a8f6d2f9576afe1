"""What the stack needs from each kind of server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from warroom.harness.records.history import Request
from warroom.harness.runtimes.base import LOG_FOLDER, Placement, Program
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance, Machine

Figures = dict[str, float]


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0


@dataclass(frozen=True)
class TickFacts:
    """What was seen while a tick was played."""

    requests: list[Request]
    bot_statuses: list[int]
    lag_bytes: int | None
    can_answer: Callable[[Instance], bool]


class Driver(ABC):
    """Starts, configures and measures the instances of one service."""

    reloads: ClassVar[bool] = False
    """This says whether new settings take effect without a restart."""

    def __init__(self, machine: Machine, service: S) -> None:
        self.machine, self.service = machine, service
        self.helper_pids: list[int] = []
        """The CPU time of these processes, which the server has forked, counts as its own."""
        self.instance_signals: dict[str, Figures] = {}
        """These are the last tick's figures of each instance that serves metrics and answered."""

    @classmethod
    def placement(cls, service: S) -> Placement:
        return Placement(service.declared.port, service.declared.memory_limit_mb)

    async def create(self) -> None:  # noqa: B027
        """Makes the data that a new server starts from."""

    @abstractmethod
    def program(self, instance: Instance) -> Program:
        """Writes the files that an instance starts from, and returns its command. Raises Refused for a bad config."""

    @abstractmethod
    async def is_ready(self, instance: Instance) -> bool: ...

    def has_failed(self, log: Path, since_bytes: int) -> bool:
        """Says whether a starting instance that still runs has logged that it cannot come up."""
        return False

    def is_outdated(self) -> bool:
        """Says whether the server must restart in order to find the containers that it calls."""
        return False

    def write_client_login(self, client: str, script: str) -> None:
        """Writes the shell lines by which the server's own client signs a person in (``services/host/client.sh``)."""
        self.machine.files.write(f"run/{self.service}/{client}.sh", script)

    def settings_files(self) -> str:
        """Returns the text of all the files that a responder can change, and that the server reads when it starts."""
        return self.machine.config(self.service)

    async def reload(self, keys: list[str]) -> bool:
        """Puts the saved values of these settings into effect, if the server ``reloads``. False means it is down."""
        return True

    async def before_workers_turn(self) -> None:  # noqa: B027
        """Notes what waits for the workers of a public stack, so that what outsiders add later counts as no backlog."""

    @abstractmethod
    async def measure(self, tick: TickFacts) -> Figures: ...

    @property
    def full_config(self) -> str:
        """Returns the path at which the server finds the config that only the harness writes."""
        return f"{self.machine.runtime.inner_root}/run/{self.service}/server.conf"

    def write_full_config(self) -> object:  # noqa: B027
        """Writes a server's full config, from the checked values of the file that a responder may edit."""

    def server_program(self, binary: str, *arguments: str, ports: tuple[int, ...] = ()) -> Program:
        """Makes a server's data folder, and returns its command."""
        name, files = self.service.value, self.machine.files
        files.folder(files.path(f"var/lib/{name}"))
        argv = (f"{self.machine.runtime.inner_prefix}/{binary}", *arguments)
        return Program(name, name, argv, f"{LOG_FOLDER}/{name}.log", {"TZ": "UTC"}, ports)
