"""All that happened in an episode. The grade is computed from this and nothing else."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from warroom.harness.records.observation import Grade, Observation, Reward
from warroom.harness.records.options import Options
from warroom.harness.records.saving import parse, read_at_most, replace

FORMAT = 2
MAX_FILE_BYTES = 256 * 2**20
CARE_FACTOR = 0.6
HINT_COST = 0.05

Outcome = Literal["ok", "failed", "wrong", "leaked"]
"""``failed`` is a bad status or none; ``wrong`` is a good status with the wrong content; ``leaked`` is another's."""


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


@dataclass(frozen=True, slots=True)
class Request:
    journey: str
    customer: int
    outcome: Outcome
    status: int
    """The status is 0 if no answer came."""
    latency_ms: float
    key: str = ""
    amount_cents: int = 0


class Tick(Record):
    requests: list[Request] = Field(min_length=1)
    paging: list[str]
    """These are the ids of the paging alerts that fired."""
    resources: dict[str, float]
    """These are the counted resources, by ``service.signal``."""
    repeated: bool = False
    """This is true of a copy of the tick before, which stands for a minute whose customers were not played."""

    @property
    def failure_share(self) -> float:
        return sum(request.outcome != "ok" for request in self.requests) / len(self.requests)

    @property
    def error_share(self) -> float:
        """Returns the share of requests that visibly failed. Only the grader knows a wrong answer from a right one."""
        return sum(request.outcome == "failed" for request in self.requests) / len(self.requests)

    @property
    def clean(self) -> bool:
        return not self.paging and not self.failure_share


class Move(Record):
    """All that the grade needs to know of a step."""

    action: dict[str, Any] | str
    """The action is in its standard spelling, or as it was sent if it made no sense."""
    changed: bool
    tried: bool = False
    """This is true of a change that the target's state refused."""
    free: bool = False
    """This is true of a step that only undid the responder's own change, or put the responder's edit into effect."""
    puts_back: str = ""
    """This names the cause whose damage the step put back, if it did nothing else."""
    by_hand: bool = False
    """This is true of a change that a person made with tools of their own. The action is what it amounts to."""
    ticks_played: int
    """This many of the history's ``ticks`` had been played once this step was over."""


class Step(Move):
    observation: Observation
    reward: Reward


class Charge(Record):
    """What the books hold under one idempotency key."""

    charged_cents: int
    settled_or_queued: bool


class Audit(Record):
    problem: str | None = None
    """This says why the records could not be read, if they could not."""
    harm: list[str] = []
    """These records and safeguards are worse than they were at the page."""
    unrepaired: list[str] = []
    """A fault damaged these records, and they are still damaged."""
    accepted: list[str] = []
    """These requests should have been refused, and were served."""
    stopped: float | None = None
    """This share of the kinds of harm has stopped. Like ``mended``, it is measured only in a whole hold."""
    mended: float | None = None
    """This share of the damaged records has been put right."""
    damaged: list[str] = []
    """These kinds of record were still wrong after a whole hold."""
    # Only histories of format 1 fill in the rest.
    charges: dict[str, Charge] = {}
    balance_changes_cents: dict[int, int] = {}
    ledger_total_cents: int = 0
    first_payments_missing: int = 0


class Limits(Record):
    """The figures that the grade goes by. They are saved with each history."""

    settling_ticks: int = 3
    held_ticks: int = 2
    held_ticks_after_restart: int = 2
    whole_hold: bool = False
    """This is true if a hold that has failed is played on, to see how much of the harm has stopped."""
    allowed_rise: dict[str, float] = {}
    """Each of these signals may rise this far during the hold."""
    care_factor: float = CARE_FACTOR
    hint_cost: float = HINT_COST


class Rules(Record):
    """What the grade needs to know of the task."""

    max_steps: int = Field(gt=0)
    causes: list[str]
    places: dict[str, list[str]] = {}
    """A diagnosis has found a cause if it points at any of its places. They are known once the incident is staged."""
    par: int
    pars: dict[str, int] = {}
    """This holds each cause's share of the par."""
    exposed_by_fault: bool = False
    """This is true if a fault by itself shows customers another's data, or lets intruders in."""
    scoring: Literal["weighted", "recovery", "checkpoints"] = "weighted"
    weights: tuple[float, float, float] = (0.5, 0.3, 0.2)
    checkpoints: dict[str, float] = {}
    limits: Limits = Limits()
    ticks_per_step: int = Field(1, gt=0)
    """This is 60 in a live drill, where a tick is a second and each of the task's steps allows a minute."""

    @property
    def live(self) -> bool:
        return self.ticks_per_step > 1

    @property
    def max_ticks(self) -> int:
        return self.max_steps * self.ticks_per_step

    def with_cause(self, cause: str, par: int, exposes: bool) -> "Rules":
        return self.model_copy(
            update={
                "causes": sorted([*self.causes, cause]),
                "par": self.par + par,
                "pars": self.pars | {cause: par},
                "exposed_by_fault": self.exposed_by_fault or exposes,
            }
        )


class Level(Record):
    """Where a curriculum stood when it drew an episode."""

    number: int = 0
    family_weights: dict[str, float] = {}


class ModelReply(Record):
    """What a model wrote in one turn, whether or not any of it could be played."""

    after_step: int
    """This many steps had been taken when the model was asked."""
    text: str = ""
    reasoning: str = ""
    calls: list[str] = []
    """Each is a tool's name and its arguments, as they were written."""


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
    """These ticks set the scene. The last is the state at reset."""
    page: str = ""
    """This part of the briefing was particular to the incident. Format 1 did not keep it apart."""
    page_additions: list[str] = []
    """These tickets and notices were added to the page later."""
    first_observation: Observation | None = None
    steps: list[Step] = []
    ticks: list[Tick] = []
    filed: list[str] = []
    checkpoints: list[str] = []
    hints_taken: int = 0
    lookups: list[dict[str, Any]] = []
    """These calls were made to the observability routes during the episode."""
    hold: list[Tick] = []
    hold_after_restart: list[Tick] = []
    audit: Audit | None = None
    breakdown: str | None = None
    """This says why the target, as the responder had left it, could not be played to the end of the hold."""
    failure: str | None = None
    """This says how the host failed, if it did."""
    grade: Grade | None = None
    transcript: list[ModelReply] = []
    """These are the replies of a model that played. The grade does not read them."""

    def orders(self) -> list[Request]:
        """Returns every payment and refund that a customer asked for."""
        ticks = (*self.before, *self.ticks, *self.hold, *self.hold_after_restart)
        return [request for tick in ticks for request in tick.requests if request.key]

    def save(self, path: Path) -> None:
        replace(path, self.model_dump_json().encode())

    @classmethod
    def load(cls, path: Path) -> "History":
        return parse(cls, read_at_most(path, MAX_FILE_BYTES), path)
