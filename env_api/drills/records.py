"""The folder of saved drills: each has a record, and beside it the ordinary history that ``warroom replay`` reads."""

import asyncio
import contextlib
import fcntl
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

from warroom.env_api.drills.record import FORMAT, Outline, Record
from warroom.harness.errors import Refused
from warroom.harness.records.history import MAX_FILE_BYTES, History
from warroom.harness.records.saving import parse, read_at_most, replace
from warroom.observability.settings import DataSettings

_ID = re.compile(r"[0-9a-f]{32}")
_SUFFIX = ".drill.json"
_QUICK_READ_BYTES = 2**17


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

    async def amend(self, record_id: str, change: Callable[[Record], None]) -> Record:
        """Applies a change to a past drill's record as it is on disk, so that no one else's change is lost."""
        return await asyncio.get_running_loop().run_in_executor(self._writer, self._amend, record_id, change)

    def _amend(self, record_id: str, change: Callable[[Record], None]) -> Record:
        self._must_be_past(record_id)
        with (self.folder / ".amending").open("wb") as turn:  # Several servers may share the folder.
            fcntl.flock(turn, fcntl.LOCK_EX)
            record = self.load(record_id)
            change(record)
            record.format = FORMAT
            self._write(record, None, running=False)
        return record

    def _write(self, record: Record, history: History | None, running: bool) -> None:
        """Writes the history and then the record, which appears whole, so a drill that is listed can be opened."""
        if running and record.id not in self._locks:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._locks[record.id] = self._lock_path(record.id).open("wb")
            fcntl.flock(self._locks[record.id], fcntl.LOCK_EX)
        try:
            if history:
                history.save(self.history_path(record.id))
            replace(self._path(record.id), record.model_dump_json(indent=1).encode())
        finally:
            if not running and record.id in self._locks:
                self._locks.pop(record.id).close()
                self._lock_path(record.id).unlink(missing_ok=True)

    def _path(self, record_id: str) -> Path:
        return self.folder / f"{record_id}{_SUFFIX}"

    def _lock_path(self, record_id: str) -> Path:
        return self.folder / f".{record_id}.lock"

    def _is_running(self, record_id: str) -> bool:
        try:
            with contextlib.suppress(FileNotFoundError), self._lock_path(record_id).open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False

    def _must_be_past(self, record_id: str) -> None:
        if not _ID.fullmatch(record_id) or not self._path(record_id).is_file() or self._is_running(record_id):
            raise Refused(f"there is no past drill {record_id[:50]!r}")

    def load(self, record_id: str) -> Record:
        self._must_be_past(record_id)
        path = self._path(record_id)
        return parse(Record, read_at_most(path, MAX_FILE_BYTES), path.name)

    def outline(self, record_id: str) -> Outline:
        """Reads a listed drill several times faster than ``load``, to which it leaves any file that is unusual."""
        with contextlib.suppress(OSError, ValueError), open(f"{self.folder}/{record_id}{_SUFFIX}", "rb") as file:
            outline = Outline.model_validate_json(file.read(_QUICK_READ_BYTES))
            if "format" in outline.model_fields_set and 1 <= outline.format <= FORMAT and _ID.fullmatch(record_id):
                return outline
        return self.load(record_id)

    def versions(self) -> dict[str, str]:
        """Maps the id of each past drill to a text that changes whenever its record does. It opens no record."""
        try:
            entries = {entry.name: entry for entry in os.scandir(self.folder)}
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise Refused(f"cannot read the drills in {self.folder}: {error.strerror}; check WARROOM_DATA") from None
        versions = {}
        for name, entry in entries.items():
            record_id = name.removesuffix(_SUFFIX)
            if record_id == name or (f".{record_id}.lock" in entries and self._is_running(record_id)):
                continue
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                versions[record_id] = f"{status.st_mtime_ns} {status.st_size}"
        return versions
