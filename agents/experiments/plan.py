"""Experiments: those that an exploration makes, and those that users write."""

from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from warroom.faults.containers.fault import Disruption
from warroom.faults.containers.kinds import ON_CONTAINERS, ON_LINKS, check_aim, read_fault
from warroom.faults.containers.on_containers import Pause
from warroom.faults.containers.on_links import HttpError, LostReply
from warroom.harness.errors import Refused
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Seconds, Section, Settings, read_yaml
from warroom.harness.targets.compose.steady import SteadyState

LOST_SHARE = 0.5
"""Some replies must get through, for a journey to reach its writes and for a retry to be made."""


class Scheduled(Section):
    """A fault with its times. In a file, the fault's fields stand beside them."""

    disruption: Disruption
    at_s: float = Field(0, ge=0, le=3600)
    duration_s: Seconds = 5

    @model_validator(mode="before")
    @classmethod
    def _from_file(cls, given: Any) -> Any:
        if not isinstance(given, dict) or isinstance(given.get("disruption"), Disruption):
            return given
        times = {name: value for name, value in given.items() if name in ("at_s", "duration_s")}
        return times | {"disruption": read_fault({name: value for name, value in given.items() if name not in times})}


class Hypothesis(Section):
    success_rate: float | None = Field(None, ge=0, le=1)
    p95_ms: float | None = Field(None, gt=0)
    recovery_s: float | None = Field(None, ge=0, le=3600)


class Experiment(Section):
    id: str = Field(pattern=r"^[\w. -]{1,200}$")
    faults: list[Scheduled] = Field(min_length=1, max_length=100)
    hypothesis: Hypothesis = Hypothesis()

    @property
    def first(self) -> Disruption:
        return self.faults[0].disruption


class Exploration(Experiment):
    """One fault, which stays until its window has passed and every journey has had its outcome."""


def read_experiment(path: Path, project: Project) -> Experiment:
    class File(Experiment):
        id: str = Field(path.stem, pattern=r"^[\w. -]{1,200}$")

    experiment = read_yaml(path, File)
    for each in experiment.faults:
        check_aim(each.disruption, project)
    for earlier, later in ((a, b) for a in experiment.faults for b in experiment.faults if a is not b):
        same_container = earlier.disruption.service == later.disruption.service
        on_containers = not (earlier.disruption.caller or later.disruption.caller)
        if same_container and on_containers and earlier.at_s <= later.at_s <= earlier.at_s + earlier.duration_s:
            raise Refused(f"{path}: {earlier.disruption.id} and {later.disruption.id} are on one container at once")
    return experiment


def _aimed(services: list[str], links: list[tuple[str, str]]) -> list[Disruption]:
    """Returns each fault on each link, and then on each service."""
    faults: list[Disruption] = []
    for caller, callee in links:
        for kind in ON_LINKS.values():
            faults.append(kind(service=callee, caller=caller, share=LOST_SHARE if kind is LostReply else 1))
    return faults + [kind(service=service) for service in services for kind in ON_CONTAINERS.values()]


def _ids(project: Project) -> dict[str, Disruption]:
    """Names every fault that there could be. Hyphens in names can make two ids alike, and the later gets a number."""
    links = [(caller, callee) for caller in project.networked for callee in project.networked if caller != callee]
    named, seen = {}, Counter[str]()
    for fault in _aimed(list(project.services), links):
        seen[fault.id] += 1
        named[fault.id if seen[fault.id] == 1 else f"{fault.id} {seen[fault.id]}"] = fault
    return named


def _exploration(name: str, fault: Disruption, settings: Settings) -> Experiment:
    entered = [service for service, _ in settings.entries] + [settings.command and settings.command.service]
    if isinstance(fault, Pause) and fault.service in entered:
        # No application can answer while its front is frozen. So that pause is short, and what follows it is judged.
        brief_s = min(settings.window_s, settings.deadline_s / 2)
        return Experiment(id=name, faults=[Scheduled(disruption=fault, duration_s=brief_s)])
    return Exploration(id=name, faults=[Scheduled(disruption=fault, duration_s=settings.window_s)])


def explore(project: Project, settings: Settings, steady: SteadyState) -> list[Experiment]:
    """Returns an experiment for each fault on each link that traffic uses, and on each service that keeps running."""
    wanted = [
        fault
        for fault in _aimed(steady.running, steady.links)
        if not isinstance(fault, HttpError) or steady.speaks_http(fault.caller, fault.service)
    ]
    return [
        _exploration(name, fault, settings)
        for name, fault in _ids(project).items()
        if fault in wanted and not any(fnmatchcase(name, pattern) for pattern in settings.skip)
    ]


def find_experiment(id_or_file: str, project: Project, settings: Settings) -> Experiment:
    """Returns the experiment of an exploration that has this id, or the one in this file. Raises Refused."""
    ids = _ids(project)
    if id_or_file in ids:
        check_aim(ids[id_or_file], project)
        return _exploration(id_or_file, ids[id_or_file], settings)
    if Path(id_or_file).is_file():
        return read_experiment(Path(id_or_file), project)
    raise Refused(
        f"{id_or_file[:80]!r} is no file and no experiment. An id is FAULT-SERVICE with one of "
        f"{', '.join(ON_CONTAINERS)}, or FAULT-CALLER-CALLEE with one of {', '.join(ON_LINKS)}; "
        f"the services are {', '.join(project.services)}"
    )
