"""A defect, and the corpus of those that have been validated."""

import hashlib
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from warroom.faults.generated.changes import Change
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.common.release import shipped_files
from warroom.services.db.template import SCHEMA

CORPUS = Path(__file__).with_name("corpus.jsonl")
HELD_OUT_MODULES = ("rates", "transfers")


class Findings(BaseModel):
    """What a defect was seen to do when it was validated."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    failing: tuple[str, ...] = ()
    """Requests of these journeys failed, or got a wrong answer."""
    pages: bool = False
    exposes: bool = False
    held_up: tuple[str, ...] = ()
    """These kinds of record are wrong while it lasts, and right by themselves once it has stopped."""
    aftermath: tuple[str, ...] = ()
    """These must be put right once the harm has been stopped."""
    par: int = 1


class Defect(BaseModel):
    """A change to the code, or some SQL and settings with the console lines that undo them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    mechanism: str
    service: ServiceName
    module: str
    """This is the file, table or setting that holds it."""
    change: Change | None = None
    meant: str = ""
    """This is the change's text without its slip, if a mutation made it."""
    sql: str = ""
    settings: dict[str, int | bool] = {}
    undo: tuple[str, ...] = ()
    ended_by: str = ""
    """Someone ran this SQL long before the page. That ended the defect, and left its damage."""
    places: tuple[str, ...] = ()
    id: str = ""
    findings: Findings = Findings()

    @property
    def name(self) -> str:
        """Returns what a grade calls it."""
        return f"{self.mechanism}_in_{self.module}"

    def identified(self) -> "Defect":
        """Returns it under an id that changes with it, and with the source that it is made against."""
        source = shipped_files(self.service)[self.change.file] if self.change else SCHEMA.read_text()
        content = self.model_dump_json(exclude={"id", "findings"}, exclude_defaults=True)
        return self.model_copy(update={"id": hashlib.sha256(f"{content}{source}".encode()).hexdigest()[:12]})


@cache
def corpus() -> list[Defect]:
    return [Defect.model_validate_json(line) for line in CORPUS.read_text().splitlines()]


def checksum() -> str:
    """Returns what tells this corpus from another, under which a seed would mean another incident."""
    return hashlib.sha256(CORPUS.read_bytes()).hexdigest()[:12]
