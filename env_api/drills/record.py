"""What is kept of a drill beside its history, as data. Format 2 only adds optional fields to format 1."""

import inspect
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, StringConstraints

from warroom.faults.fault import Fault
from warroom.harness.records.history import Rules

FORMAT = 2
BY_HAND = "by hand"
"""This stands for whoever made a change with tools of their own."""
BY_API = "API"
"""This stands for whoever took a step on the standing stack through the HTTP API."""
MAX_NAME_CHARS = 40
MAX_NOTE_CHARS = 1000
Ending = Literal["finished", "abandoned", "interrupted"]
Role = Literal["commander", "operator", "communicator"]
MomentKind = Literal["hint", "fault", "page", "pause", "role", "request"]


class Cause(BaseModel):
    name: str
    target: str = ""
    story: str = ""
    source: str = ""
    places: list[str] = []
    family: str = ""
    """This is the family's title."""
    alerts: list[str] = []
    """These alerts are typical of its family."""
    hints: list[str] = []
    ticket: str = ""

    @classmethod
    def of(cls, fault: Fault | type[Fault], rules: Rules) -> "Cause":
        target = fault.target if isinstance(fault, Fault) else ""
        return cls(
            name=fault.name,
            target=target,
            story=inspect.cleandoc(fault.__doc__ or ""),
            source=fault.source,
            places=rules.places.get(fault.name, []),
            family=fault.family.title,
            alerts=list(fault.family.alerts),
            ticket=fault.ticket,
            hints=[hint.format(target=target or "the service") for hint in fault.hints],
        )


class Person(BaseModel):
    name: str
    role: Role | None = None
    """Format 1 kept no roles."""


class Moment(BaseModel):
    """Something that happened in a drill and is not a step."""

    tick: int
    after_steps: int
    kind: MomentKind
    who: str
    text: str


class PanelLook(BaseModel):
    """A look through a panel of a live drill, which leaves no step in the history."""

    tick: int
    who: str
    action: dict[str, str]
    """These are the fields of the action that shows the same. A search of all logs has no service."""


class Timing(BaseModel):
    """How long things took from the page, in ticks: seconds in a live drill, and otherwise steps."""

    detected: int | None = None
    recovered: int | None = None
    first_update: int | None = None
    longest_silence: int = 0


class Symptoms(BaseModel):
    """What was wrong in some ticks."""

    alerts: list[str] = []
    """These are the ids of the alerts that paged."""
    journeys: list[str] = []
    """Requests of these journeys failed, or got a wrong answer."""


class Finding(BaseModel):
    """What the reference repair was doing in one of its steps, and what came of it."""

    cause: str = ""
    """The runbook of this cause took the step."""
    aftermath: bool = False
    """This is true of a step that comes after the runbooks, to find and mend what the causes have left behind."""
    evidence_for: list[str] = []
    """The runbooks of these causes read this look, and went on to make their repair."""
    output: str = ""
    read: list[str] = []
    """A runbook picked something out of these lines of the output."""
    alerting: list[str] = []
    """These alerts fired just before the step."""
    effect: str = ""
    mended: Symptoms = Symptoms()
    """These symptoms went away after the change."""
    left_harm: bool = False
    """This is true if some requests still failed after the change."""


class Repair(BaseModel):
    """How the faults' runbooks did, on a second stack with the same task and seed."""

    lines: list[tuple[str, bool]] = []
    """Each console line comes with whether it changed anything."""
    findings: list[Finding] = []
    """There is one for each line, except in format 1, which has none."""
    score: float | None = None
    recovered: bool = False
    problem: str | None = None


class NewNote(BaseModel):
    """A contributing factor or an action item, as someone writes it into the postmortem."""

    model_config = ConfigDict(extra="forbid")

    kind: Literal["factor", "action"]
    text: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NOTE_CHARS)]
    owner: Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_NAME_CHARS)] = ""
    due: date | None = None


class Note(NewNote):
    id: str
    author: str = ""
    done: bool = False


class Outline(BaseModel):
    """All of a record that a list of drills needs."""

    format: int = FORMAT
    id: str
    started_at: str
    task_id: str
    seed: int
    live: bool
    ending: Ending
    score: float | None
    recovered: bool
    causes: list[Cause]
    responders: list[str]
    """This names who took each step of the history."""
    moments: list[Moment]
    safe: bool | None = None
    timing: Timing | None = None
    """For a record of format 1, this and ``safe`` have to be read from the history."""
    people: list[Person] = []
    assigned: bool = False
    """This is true of a drill that was started from an assignment's link."""
    notes: list[Note] = []

    @property
    def team(self) -> list[Person]:
        """Returns who took part. Format 1 knows only of those who took a step."""
        if self.people:
            return self.people
        return [Person(name=name) for name in dict.fromkeys(self.responders) if name not in (BY_HAND, BY_API)]


class Record(Outline):
    repair: Repair | None = None
    panel_looks: list[PanelLook] = []
