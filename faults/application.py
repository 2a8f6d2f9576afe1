"""An application is a system that can be played: it can start targets, and draw incidents for them."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

from warroom.faults.fault import Fault
from warroom.faults.tasks import Task
from warroom.harness.episode.incident import AddedFault, Incident
from warroom.harness.errors import Refused
from warroom.harness.language.action import Action, action_model
from warroom.harness.pool import Pool
from warroom.harness.records.history import Level
from warroom.harness.records.options import Options
from warroom.harness.records.topology import Topology
from warroom.harness.runtimes.choice import check_runtime
from warroom.harness.target import Target


@dataclass(frozen=True)
class Draw:
    """An incident, with the faults that are its answer."""

    faults: list[Fault]
    incident: Incident[Any]


@dataclass(frozen=True)
class Application(ABC):
    """A system that can be played. An evaluation sends it to its workers, so it must be picklable."""

    @property
    @abstractmethod
    def topology(self) -> Topology: ...

    @abstractmethod
    async def start(self, runtime: str) -> Target:
        """Returns a new running copy. Raises HarnessError, and leaves nothing, if there can be none."""

    @abstractmethod
    def faults(self) -> Mapping[str, type[Fault]]:
        """Returns every fault that can be injected, by its name."""

    def cause(self, name: str) -> type[Fault] | None:
        """Returns the fault that a grade calls by this name, if this release has it."""
        return self.faults().get(name)

    @abstractmethod
    def tasks(self) -> Mapping[str, Task]: ...

    @abstractmethod
    def draw(self, options: Options, level: Level = Level(), *, files_too: bool = False, live: bool = False) -> Draw:
        """Returns the incident that the options mean, and touches no target. Raises Refused for an unknown task."""

    def find_task(self, task_id: str, *, files_too: bool = False) -> Task:
        """Returns a task, or raises Refused. ``files_too`` allows a path, which a server must not for its clients."""
        if task_id not in self.tasks():
            raise Refused(f"unknown task {task_id[:50]!r}; choose from: {', '.join(self.tasks())}")
        return self.tasks()[task_id]

    def addition(self, entry: str, present: Sequence[Fault], rng: Random) -> tuple[Fault, AddedFault[Any]]:
        """Picks the fault that ``NAME`` or ``NAME@SERVICE`` means, to add to a running incident. Raises Refused."""
        raise Refused(f"no fault can be added to {self.topology.title}")

    async def disrupt(self, target: Target, fields: Mapping[str, Any]) -> Callable[[], Awaitable[None]]:
        """Puts a fault on a container or a link of a target, and returns what lifts it. Raises Refused."""
        raise Refused(
            f"{self.topology.title} takes a fault by its name alone. Faults with a service and an amount are for a "
            "compose application: warroom up --standing local --target FILE"
        )

    @property
    def action_model(self) -> type[Action]:
        return action_model(self.topology)

    def pool(self, runtime: str, warm: int = 0, limit: int | None = None) -> Pool:
        check_runtime(runtime)
        return Pool(partial(self.start, runtime), runtime, warm, limit)
