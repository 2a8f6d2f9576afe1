"""A user's compose application, as something to play incidents on."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from warroom.faults.application import Application, Draw
from warroom.faults.containers.kinds import check_aim, read_fault
from warroom.faults.containers.lasting import LASTING, Lasting
from warroom.faults.containers.survey import Survey
from warroom.faults.tasks import STEPS, Task
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.episode.incident import Incident, Staged, Staging
from warroom.harness.errors import Refused
from warroom.harness.pool import Pool
from warroom.harness.records.history import Level, Rules
from warroom.harness.records.options import Options
from warroom.harness.records.topology import Topology
from warroom.harness.target import Target
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.target import ComposeTarget
from warroom.harness.targets.compose.topology import topology_of

ANY_INCIDENT = "incident"
LIVE_TICKS_PER_STEP = 60

_surveyed: dict[str, "ComposeApplication"] = {}


@dataclass(frozen=True)
class ComposeApplication(Application):
    survey: Survey = field(compare=False)
    _topology: Topology

    @classmethod
    async def at(cls, path: str | Path) -> "ComposeApplication":
        """Returns the application of a compose file or a folder. The first call runs it once. Raises Refused."""
        settings = Settings.find([Path(path)])
        project = await asyncio.to_thread(Project.read, [Path(path)], settings.profiles)
        if (content := f"{project} {settings}") not in _surveyed:
            survey = await Survey.make(project, settings)
            links = [link for link in survey.steady.links if set(link) <= set(survey.services)]
            _surveyed[content] = cls(survey, topology_of(project.spec["name"], survey.services, links))
        return _surveyed[content]

    @property
    def topology(self) -> Topology:
        return self._topology

    async def start(self, runtime: str) -> ComposeTarget:
        copy = await asyncio.to_thread(Copy, self.survey.project, self.survey.settings)
        return await ComposeTarget.start(copy, self.topology, self.survey.steady)

    def pool(self, runtime: str, warm: int = 0, limit: int | None = None) -> Pool:
        """Returns a pool of copies. They run on Docker whatever the runtime, and at most one waits."""
        return Pool(partial(self.start, "docker"), "docker", min(warm, 1), limit)

    async def disrupt(self, target: Target, fields: Mapping[str, Any]) -> Callable[[], Awaitable[None]]:
        assert isinstance(target, ComposeTarget)
        check_aim(fault := read_fault(fields), self.survey.project)
        return (await fault.inject(target.copy)).lift

    def faults(self) -> Mapping[str, type[Lasting]]:
        return {fault.name: fault for fault in LASTING if fault.victims(self.survey)}

    def tasks(self) -> Mapping[str, Task]:
        description = "One fault on one service, which the seed draws"
        return {ANY_INCIDENT: Task(task_id=ANY_INCIDENT, description=description, max_steps=STEPS["easy"], draw=1)}

    def find_task(self, task_id: str, *, files_too: bool = False) -> Task:
        self._choices(task_id)
        return self.tasks()[ANY_INCIDENT].model_copy(update={"task_id": task_id})

    def _choices(self, task_id: str) -> dict[type[Lasting], list[str]]:
        """Returns the faults that a task may draw, with the services that each may be aimed at."""
        faults = self.faults()
        if task_id == ANY_INCIDENT:
            return {fault: fault.victims(self.survey) for fault in faults.values()}
        name, _, service = task_id.removeprefix("fault:").partition("@")
        if not task_id.startswith("fault:") or name not in faults:
            known = ", ".join((ANY_INCIDENT, *(f"fault:{each}" for each in faults)))
            raise Refused(f"unknown task {task_id[:50]!r}; choose from: {known}")
        victims = faults[name].victims(self.survey)
        if service and service not in victims:
            raise Refused(f"{name} cannot be aimed at {service[:50]!r}; choose from: {', '.join(victims)}")
        return {faults[name]: [service] if service else victims}

    def draw(self, options: Options, level: Level = Level(), *, files_too: bool = False, live: bool = False) -> Draw:
        if options.enable_oversight or options.enable_curriculum:
            raise Refused("oversight and the curriculum are for the shop alone")
        task = self.find_task(options.task_id or ANY_INCIDENT)
        seed = secrets.randbelow(2**31) if options.seed is None else options.seed
        rng = Random(f"{task.task_id} {seed}")
        kind, services = rng.choice(list(self._choices(task.task_id).items()))
        fault = kind(rng.choice(services), self.survey)

        async def stage(staging: Staging[ComposeTarget]) -> Staged:
            return Staged(places={fault.name: await fault.inject(staging.target, rng)})

        ticks_per_step = LIVE_TICKS_PER_STEP if live else 1
        rules = Rules(max_steps=task.max_steps, causes=[fault.name], par=fault.par, ticks_per_step=ticks_per_step)
        options = options.model_copy(update={"task_id": task.task_id, "seed": seed})
        return Draw([fault], Incident(task.task_id, options, level, rules, CATALOGUE_VERSION, [], stage))
