"""What an episode needs to know of a task, once the seed has drawn it."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Generic

from warroom.harness.language.action import Action
from warroom.harness.records.history import Level, Rules, Tick
from warroom.harness.records.options import Options
from warroom.harness.target import AnyTarget, Result

Checker = Callable[[Action, Result], Iterable[str]]
"""A checker names the checkpoints that an action, just carried out, has earned."""


@dataclass(frozen=True)
class Staging(Generic[AnyTarget]):
    """What an incident is given in order to break a target."""

    target: AnyTarget
    tick: Callable[[], Awaitable[Tick]]
    """This plays a tick that goes into the history, for damage that is done by traffic."""
    injecting: Callable[[str], Awaitable[None]]
    """This must be awaited with each cause, just before its fault is injected."""


@dataclass(frozen=True)
class Staged:
    """What breaking a target leaves for the episode."""

    ticket: str = ""
    """Someone has reported this, beside the alerts."""
    checker: Checker | None = None
    places: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """A diagnosis may point at these places, for each cause."""
    paged: bool = False
    """This is true if the last tick of the staging is the one that the responder is paged with."""


@dataclass(frozen=True)
class Incident(Generic[AnyTarget]):
    name: str
    """This is the task's name. The options may hold the path of its file instead."""
    options: Options
    """These are the options of the reset, with the task and the seed filled in."""
    level: Level
    rules: Rules
    catalogue_version: int
    cause_names: Sequence[str]
    """A diagnosis may give these names of faults, beside places. A task that draws its faults takes none."""
    stage: Callable[[Staging[AnyTarget]], Awaitable[Staged]]
    hurts: bool = True
    """This is false for a false alarm, and for a task that is only a question."""
    advice: str = ""
    """The briefing says this of every incident of the task."""

    def rng(self, purpose: str) -> Random:
        return Random(f"{self.name} {self.options.seed} {purpose}")


@dataclass(frozen=True)
class AddedFault(Generic[AnyTarget]):
    """A cause that a facilitator adds to a running episode."""

    cause: str
    par: int
    ticket: str
    exposes: bool
    inject: Callable[[Staging[AnyTarget]], Awaitable[Sequence[str]]]
    """This returns the cause's places."""
