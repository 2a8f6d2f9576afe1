"""What a run found, as it is saved in ``findings.json``."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from warroom.harness.records.saving import parse, read_at_most

MAX_FILE_BYTES = 64 * 2**20

During = Literal["tolerated", "degraded", "failed", "hung", "inconclusive"]
After = Literal["recovered", "stuck", "inconclusive"]
Finding = Literal["stuck", "wrote_twice", "hung", "deviated", "failed", "degraded"]


class Link(BaseModel):
    caller: str
    callee: str
    port: int
    protocol: Literal["tcp", "http"] = "tcp"


class Figures(BaseModel):
    """How the journeys of some span of time went."""

    journeys: int
    success_rate: float
    median_ms: float
    p95_ms: float


class Verdict(BaseModel):
    """What came of one experiment. With several faults, ``fault``, ``service`` and ``caller`` are the first one's."""

    id: str
    fault: str
    service: str
    caller: str | None = None
    landed: bool
    during: During
    after: After
    recovery_s: float | None = None
    invariant: Literal["held", "broken"] | None = None
    deviations: list[str] = []
    """These parts of the hypothesis did not hold."""
    findings: list[Finding] = []
    new: list[Finding] = []
    """The baseline does not have these findings."""
    description: str = ""
    schedule: list[dict[str, Any]] = []
    evidence: str = ""
    """This shows that the faults landed."""
    symptoms: dict[str, str] = {}
    """This holds what was seen ``during`` the fault, ``after`` it, and by the ``invariant``."""
    figures: Figures | None = None
    window_s: float = 0
    """The faults were in place for this long."""
    took_s: float = 0
    """The whole experiment took this long, with any renewal of the copy that it made necessary."""
    repeat: str = ""

    @property
    def is_inconclusive(self) -> bool:
        return "inconclusive" in (self.during, self.after)

    @property
    def outcomes(self) -> list[Finding]:
        """Returns all that went less than well, the gravest first."""
        happened: dict[Finding, bool] = {
            "stuck": self.after == "stuck",
            "wrote_twice": self.invariant == "broken",
            "hung": self.during == "hung",
            "deviated": bool(self.deviations),
            "failed": self.during == "failed",
            "degraded": self.during == "degraded",
        }
        return [name for name, did in happened.items() if did]


class Findings(BaseModel):
    format: int = 1
    clock: Literal["wall"] = "wall"
    """These verdicts go by time, unlike an episode's grade."""
    application: str = ""
    started_at: str = ""
    planned: int = 0
    """This many experiments were to be run. There are fewer in a run that was cut short."""
    steady: Figures | None = None
    links: list[Link] = []
    untested: list[str] = []
    experiments: list[Verdict]

    @classmethod
    def load(cls, path: Path) -> "Findings":
        return parse(cls, read_at_most(path, MAX_FILE_BYTES), path)

    def known(self, experiment_id: str) -> list[Finding]:
        """Returns what this run, as a baseline, accepts of an experiment."""
        return [outcome for each in self.experiments if each.id == experiment_id for outcome in each.outcomes]

    @property
    def passes(self) -> bool:
        return not any(each.new or each.is_inconclusive for each in self.experiments)
