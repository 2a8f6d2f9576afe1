"""What an episode needs to know of a task, once the seed has drawn it."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random

from warroom.harness.actions.model import Action
from warroom.harness.actions.scene import Result
from warroom.harness.history import Level, Rules
from warroom.harness.options import Options
from warroom.harness.ticker import Ticker

Checker = Callable[[Action, Result], Iterable[str]]
"""Names the checkpoints that an action, just carried out, has earned."""
Injecting = Callable[[str], Awaitable[None]]
"""Awaited with each cause, just before its fault is injected."""


@dataclass(frozen=True)
class Setting:
    """What staging an incident leaves for the episode."""

    ticket: str = ""
    """What someone has reported, beside the alerts."""
    checker: Checker | None = None


@dataclass(frozen=True)
class Incident:
    name: str
    """The task's, whereas the options may hold its file's path."""
    options: Options
    """With the task and the seed filled in."""
    level: Level
    rules: Rules
    catalogue_version: int
    public_causes: Sequence[str]
    stage: Callable[[Ticker, Injecting], Awaitable[Setting]]
    """Breaks a healthy stack."""
    hurts: bool = True
    """False for a false alarm, and for a task that is only a question."""

    def rng(self, purpose: str) -> Random:
        return Random(f"{self.name} {self.options.seed} {purpose}")
