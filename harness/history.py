"""All that happened in an episode. The grade is computed from this and nothing else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from warroom.harness.actions import console
from warroom.harness.observation import Grade, Observation, Reward
from warroom.harness.options import Options
from warroom.harness.saving import parse, read_at_most, replace

FORMAT = 2
MAX_FILE_BYTES = 256 * 2**20

Journey = Literal["mistype", "login", "balance", "pay", "repeat", "receipt", "history"]
Outcome = Literal["ok", "failed", "wrong", "leaked"]
"""``failed`` is a bad status or none; ``wrong`` is a good status with the wrong content; ``leaked`` is another's."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True, slots=True)
class Request:
    journey: Journey
    customer: int
    outcome: Outcome
    status: int
    """0 if no answer came."""
    latency_ms: float
    key: str = ""
    amount_cents: int = 0


class Tick(Record):
    requests: list[Request] = Field(min_length=1)
    paging: list[str]
    """The ids of the paging alerts that fired."""
    resources: dict[str, float]
    """The counted resources, by ``service.signal``."""

    @property
    def failure_share(self) -> float:
        return sum(request.outcome != "ok" for request in self.requests) / len(self.requests)

    @property
    def error_share(self) -> float:
        """The share of requests that the edge can see to have failed. Only the grader knows a wrong answer."""
        return sum(request.outcome == "failed" for request in self.requests) / len(self.requests)

    @property
    def clean(self) -> bool:
        return not self.paging and not self.failure_share


class Step(Record):
    action: dict[str, Any] | str
    """In its standard spelling, or as it was sent if it made no sense."""
    changed: bool
    tried: bool = False
    """Whether it was a change that the stack's state refused."""
    free: bool = False
    """Whether it only undid the responder's own change, or put the responder's edit into effect."""
    puts_back: str = ""
    """The cause whose damage it put back, if it did nothing else."""
    ticks_played: int
    """How many of the history's ``ticks`` had been played once this step was over."""
    observation: Observation
    reward: Reward

    @property
    def line(self) -> str:
        """As the console would have it. An action that made no sense stays as it was sent."""
        return self.action if isinstance(self.action, str) else console.format_line(self.action)


class Charge(Record):
    """What the books hold under one idempotency key."""

    charged_cents: int
    settled_or_queued: bool


class Audit(Record):
    problem: str | None = None
    """Why the books could not be read as they should."""
    charges: dict[str, Charge] = {}
    """What became of the orders that the harness's customers sent."""
    balance_changes_cents: dict[int, int] = {}
    """By account, how far its balance has moved since before the incident."""
    ordered_cents: dict[int, int] = {}
    """By account, how far it should have moved, with each order charged once."""
    corrections_cents: dict[int, int] = {}
    """By account, the sum of the ledger entries that the responder added."""
    ledger_total_cents: int = 0
    first_payments_missing: int = 0
    """Only format 1 counted these apart from other lost records."""
    harm: list[str] = []
    """The records and safeguards that are worse than they were at the page."""
    unrepaired: list[str] = []
    """The records that a fault damaged, and that are still damaged."""
    accepted: list[str] = []
    """The requests that should have been refused, and were served."""


class Rules(Record):
    """What the grade needs to know of the task."""

    max_steps: int = Field(gt=0)
    causes: list[str]
    par: int
    pars: dict[str, int] = {}
    """Each cause's share of the par."""
    exposed_by_fault: bool = False
    """Whether a fault by itself shows customers another's data, or lets intruders in."""
    scoring: Literal["weighted", "recovery", "checkpoints"] = "weighted"
    weights: tuple[float, float, float] = (0.5, 0.3, 0.2)
    checkpoints: dict[str, float] = {}
    ticks_per_step: int = Field(1, gt=0)
    """60 in a live drill, where a tick is a second and each of the task's steps allows a minute."""

    @property
    def live(self) -> bool:
        return self.ticks_per_step > 1

    @property
    def max_ticks(self) -> int:
        return self.max_steps * self.ticks_per_step


class Level(Record):
    """Where a curriculum stood when it drew an episode."""

    number: int = 0
    family_weights: dict[str, float] = {}


class History(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: int = FORMAT
    catalogue_version: int
    started_at: str
    runtime: str
    agent: str = ""
    options: Options
    level: Level = Level()
    rules: Rules
    before: list[Tick] = []
    """The ticks that set the scene. The last is the state at reset."""
    first_observation: Observation | None = None
    steps: list[Step] = []
    ticks: list[Tick] = []
    filed: list[str] = []
    checkpoints: list[str] = []
    hints_taken: int = 0
    lookups: list[dict[str, Any]] = []
    """Calls to the observability routes during the episode."""
    hold: list[Tick] = []
    hold_after_restart: list[Tick] = []
    audit: Audit | None = None
    breakdown: str | None = None
    """Why the stack, as the responder had left it, could not be played to the end of the hold."""
    failure: str | None = None
    """How the host failed."""
    grade: Grade | None = None

    def orders(self) -> list[Request]:
        """Every payment that a customer sent."""
        ticks = (*self.before, *self.ticks, *self.hold, *self.hold_after_restart)
        return [request for tick in ticks for request in tick.requests if request.key]

    def save(self, path: Path) -> None:
        replace(path, self.model_dump_json().encode())

    @classmethod
    def load(cls, path: Path) -> "History":
        return parse(cls, read_at_most(path, MAX_FILE_BYTES), path)
