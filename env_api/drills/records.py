"""What is kept of a drill: a small record, and beside it the ordinary history that ``warroom replay`` reads."""

import asyncio
import contextlib
import fcntl
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, Literal

from pydantic import BaseModel

from warroom.faults.fault import Fault
from warroom.harness.errors import Refused
from warroom.harness.records.history import MAX_FILE_BYTES, History, Rules
from warroom.harness.records.saving import parse, read_at_most, replace
from warroom.observability.settings import DataSettings

BY_HAND = "by hand"
"""This stands for whoever made a change with tools of their own."""
FORMAT = 1
_ID = re.compile(r"[0-9a-f]{32}")
Ending = Literal["finished", "abandoned", "interrupted"]


class Cause(BaseModel):
    name: str
    target: str = ""
    story: str = ""
    source: str = ""
    places: list[str] = []

    @classmethod
    def of(cls, fault: Fault | type[Fault], rules: Rules) -> "Cause":
        target = fault.target if isinstance(fault, Fault) else ""
        story, places = inspect.cleandoc(fault.__doc__ or ""), rules.places.get(fault.name, [])
        return cls(name=fault.name, target=target, story=story, source=fault.source, places=places)


class Moment(BaseModel):
    """Something that happened in a drill and is not a step."""

    tick: int
    after_steps: int
    kind: Literal["hint", "fault"]
    who: str
    text: str


class Repair(BaseModel):
    """How the faults' runbooks did, on a second stack with the same task and seed."""

    lines: list[tuple[str, bool]] = []
    """Each console line comes with whether it changed anything."""
    score: float | None = None
    recovered: bool = False
    problem: str | None = None


class Record(BaseModel):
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
    repair: Repair | None = None


class Records:
    """The saved drills.

    A running drill is on disk too, but holds the answer. A lock hides it for as long as its process lives.
    """

    def __init__(self) -> None:
        self.folder = DataSettings().warroom_data / "drills"
        self._locks: dict[str, BinaryIO] = {}
        self._writer = ThreadPoolExecutor(1, "drills")  # With one thread, no save overtakes an earlier one.

    def history_path(self, record_id: str) -> Path:
        return self.folder / f"{record_id}.history.json"

    async def save(self, record: Record, history: History | None = None, *, running: bool = False) -> None:
        await asyncio.get_running_loop().run_in_executor(self._writer, self._write, record, history, running)

    def _write(self, record: Record, history: History | None, running: bool) -> None:
        """Writes the history and then the record, which appears whole, so a drill that is listed can be opened."""
        if running and record.id not in self._locks:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._locks[record.id] = self._lock_path(record.id).open("wb")
            fcntl.flock(self._locks[record.id], fcntl.LOCK_EX)
        try:
            if history:
                history.save(self.history_path(record.id))
            replace(self.folder / f"{record.id}.drill.json", record.model_dump_json(indent=1).encode())
        finally:
            if not running and record.id in self._locks:
                self._locks.pop(record.id).close()
                self._lock_path(record.id).unlink(missing_ok=True)

    def _lock_path(self, record_id: str) -> Path:
        return self.folder / f".{record_id}.lock"

    def _is_running(self, record_id: str) -> bool:
        try:
            with contextlib.suppress(FileNotFoundError), self._lock_path(record_id).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def load(self, record_id: str) -> Record:
        path = self.folder / f"{record_id}.drill.json"
        if not _ID.fullmatch(record_id) or not path.is_file() or self._is_running(record_id):
            raise Refused(f"there is no past drill {record_id[:50]!r}")
        return parse(Record, read_at_most(path, MAX_FILE_BYTES), path.name)

    def all(self) -> tuple[list[Record], list[str]]:
        """Returns the records, newest first, and what is wrong with each that cannot be read."""
        records, problems = [], []
        for path in self.folder.glob("*.drill.json"):
            record_id = path.name.removesuffix(".drill.json")
            if self._is_running(record_id):
                continue
            try:
                records.append(self.load(record_id))
            except Refused as refusal:
                problems.append(str(refusal))
        return sorted(records, key=lambda record: record.started_at, reverse=True), problems
