"""What an evaluation is to play."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from warroom.agents.agent import Agent
from warroom.agents.evaluation.suites import find_suite
from warroom.agents.roster import find_agent
from warroom.faults.application import Application
from warroom.faults.generated.defect import checksum
from warroom.faults.shop import SHOP
from warroom.faults.tasks import SUFFIXES, Task
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import Refused
from warroom.harness.records.options import Options

MAX_EPISODES = 1_000_000
Key = tuple[str, str, int, int]
"""An episode is identified by its agent, task, seed and repeat."""


def parse_seeds(text: str) -> list[int]:
    """Returns the seeds in a text of numbers and inclusive ranges, such as ``0-49,99``. A repeated seed counts once."""
    seeds: dict[int, None] = {}
    for part in filter(None, re.split(r"[\s,]+", re.sub(r"\s*-\s*", "-", text))):
        if not (match := re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part, re.ASCII)):
            raise Refused(f"{part[:50]!r} is neither a seed nor a range such as 0-49")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise Refused(f"the range {part} runs backwards")
        if len(seeds) + last - first >= MAX_EPISODES:
            raise Refused(f"at most {MAX_EPISODES:,} seeds can be played")
        seeds |= dict.fromkeys(range(first, last + 1))
    if not seeds:
        raise Refused("give at least one seed, such as 0-49")
    return list(seeds)


def _names(text: str, what: str) -> list[str]:
    if not (names := [name.strip() for name in text.split(",") if name.strip()]):
        raise Refused(f"give at least one {what}")
    return names


@dataclass(frozen=True)
class Plan:
    application: Application
    agents: dict[str, Agent]
    tasks: dict[str, Task]
    files: dict[str, str]
    """Each task that came from a file is mapped to that file's path."""
    seeds: list[int]
    runtime: str
    options: Options
    repeats: int = 1
    suite: str | None = None
    """If the tasks and seeds are those of a suite, this is its id."""

    def __post_init__(self) -> None:
        if len(self.agents) * len(self.tasks) * len(self.seeds) * self.repeats > MAX_EPISODES:
            raise Refused(f"one evaluation plays at most {MAX_EPISODES:,} episodes")
        if self.repeats > 1 and self.options.enable_curriculum:
            raise Refused("--repeats does not go with --curriculum, under which a seed may not draw the same incident")

    @classmethod
    def of_suite(cls, agents: str, name: str, runtime: str, options: Options) -> "Plan":
        suite = find_suite(name)
        if options != Options(rewards=options.rewards):
            raise Refused("a suite is frozen, so it takes no --split, --oversight, --drift or --curriculum")
        plan = cls.parse(agents, ",".join(suite.tasks), ",".join(map(str, suite.seeds)), runtime, options)
        return replace(plan, suite=suite.id)

    @classmethod
    def parse(
        cls, agents: str, tasks: str, seeds: str, runtime: str, options: Options, application: Application = SHOP
    ) -> "Plan":
        """Makes a plan of the command line's texts. Raises Refused for any wrong name, before anything is played."""
        named: dict[str, Task] = {}
        files = {}
        for name in _names(tasks, "task"):
            task = application.find_task(name, files_too=True)
            if named.setdefault(task.task_id, task) != task:
                raise Refused(f"two different tasks are named {task.task_id}")
            if name.lower().endswith(SUFFIXES):
                files[task.task_id] = os.path.abspath(name)
        players = {agent.name: agent for agent in map(find_agent, _names(agents, "agent"))}
        return cls(application, players, named, files, parse_seeds(seeds), runtime, options)

    def episodes(self) -> Iterator[Key]:
        """Yields the episodes seed by seed, so that a run cut short can still compare its agents."""
        for repeat, seed, task, agent in product(range(self.repeats), self.seeds, self.tasks, self.agents):
            yield agent, task, seed, repeat

    def settings(self) -> dict[str, Any]:
        """Returns all that must be the same for two results to belong in one table."""
        options = self.options.model_dump(exclude={"task_id", "seed", "episode_id", "difficulty"})
        return {
            "catalogue_version": CATALOGUE_VERSION,
            "runtime": self.runtime,
            **({"suite": self.suite} if self.suite else {}),
            **({"corpus": checksum()} if any(task.is_generated for task in self.tasks.values()) else {}),
            **options,
            **{f"agent {name}": agent.settings for name, agent in self.agents.items() if agent.settings},
            **{
                f"task {name}": task.model_dump(exclude={"task_id", "description"}) for name, task in self.tasks.items()
            },
            "faults": list(self.application.faults()),
        }
