"""An index of the past drills, so that listing thousands of them opens only the records that have changed.

It is kept in a file beside them, which may be deleted at any time. The records themselves are never written.
"""

import contextlib
import logging
import threading
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from warroom.env_api.drills.record import Ending, Note, Outline, Person, Timing
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.timing import timing
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.records.history import History
from warroom.harness.records.saving import replace

INDEX = ".index-1"
"""A change to what a summary holds, or to how it is worked out, takes a new name here."""

logger = logging.getLogger(__name__)


class Summary(BaseModel):
    id: str
    version: str
    started_at: str
    task_id: str
    seed: int
    live: bool
    ending: Ending
    score: float | None
    recovered: bool
    safe: bool | None
    causes: dict[str, str]
    """Each cause's name is mapped to its family's title, which format 1 did not keep."""
    team: list[Person]
    timing: Timing | None
    hints: int
    assigned: bool
    notes: list[Note]

    @classmethod
    def of(cls, record: Outline, record_id: str, version: str) -> "Summary":
        same = ("started_at", "task_id", "seed", "live", "ending", "score", "recovered", "safe", "team", "timing")
        return cls(
            id=record_id,
            version=version,
            causes={cause.name: cause.family for cause in record.causes},
            hints=sum(moment.kind == "hint" for moment in record.moments),
            **{name: getattr(record, name) for name in (*same, "assigned", "notes")},
        )

    @property
    def untimed(self) -> bool:
        """Says whether its times have yet to be read from its history, as those of format 1 must be."""
        return self.timing is None and self.score is not None


class _Index(BaseModel):
    summaries: list[Summary]


@dataclass(frozen=True)
class Listing:
    summaries: list[Summary]
    """The newest comes first."""
    problems: list[str]
    """These say what is wrong with each record that cannot be read."""

    @property
    def untimed(self) -> int:
        return sum(each.untimed for each in self.summaries)


class Summaries:
    """Its methods read files, and may be called from any thread."""

    def __init__(self, records: Records, application: Application) -> None:
        self._records, self._application = records, application
        self._known: dict[str, Summary] | None = None
        self._unsaved = False
        self._listing, self._timing = threading.Lock(), threading.Lock()
        self.closed = False
        """Setting this stops the reading of histories."""

    def listing(self) -> Listing:
        with self._listing:
            known = self._read_index() if self._known is None else self._known
            current, problems = {}, []
            for record_id, version in self._records.versions().items():
                if (summary := known.get(record_id)) is None or summary.version != version:
                    try:
                        summary = Summary.of(self._records.outline(record_id), record_id, version)
                    except Refused as refusal:
                        problems.append(str(refusal))
                        continue
                    self._unsaved = True
                current[record_id] = summary
            self._known = current
        return Listing(sorted(current.values(), key=lambda each: (each.started_at, each.id), reverse=True), problems)

    def complete(self) -> Listing:
        """Returns the listing once every drill is timed, which reads each history of format 1 that is new to it."""
        with self._timing:
            listing = self.listing()
            for summary in listing.summaries:
                if summary.untimed and not self.closed:
                    self._time(summary)
            if self._unsaved:
                self._write_index(listing.summaries)
        return listing

    def _time(self, summary: Summary) -> None:
        times = Timing()
        # A drill whose history is lost or damaged still counts, with no times.
        with contextlib.suppress(LookupError, ValueError):
            history = History.load(self._records.history_path(summary.id))
            summary.safe = bool(history.grade and history.grade.safe)
            times = timing(history, self._application, self._records.outline(summary.id).moments)
        summary.timing, self._unsaved = times, True

    def _read_index(self) -> dict[str, Summary]:
        try:
            index = _Index.model_validate_json((self._records.folder / INDEX).read_bytes())
        except (OSError, ValidationError):
            return {}
        return {summary.id: summary for summary in index.summaries}

    def _write_index(self, summaries: list[Summary]) -> None:
        self._unsaved = False
        try:
            replace(self._records.folder / INDEX, _Index(summaries=summaries).model_dump_json().encode())
        except OSError as error:
            logger.warning("The index of past drills could not be saved, and will be made again: %s", error)
