"""An evaluation's ``results.csv``, which survives a kill at any moment."""

import codecs
import contextlib
import csv
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warroom.agents.evaluation.out_folder import claim
from warroom.agents.evaluation.plan import Key
from warroom.harness.errors import Refused
from warroom.harness.records.saving import append, replace
from warroom.harness.records.spreadsheets import csv_lines

RESULTS = "results.csv"


class Row(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: str
    task: str
    seed: int
    repeat: int = Field(0, ge=0)
    score: float | None = Field(None, ge=0, le=1)
    status: Literal["graded", "inconclusive", "error"]
    recovered: bool = False
    safe: bool = False
    diagnosed: bool | None = None
    """This is None if the episode has no score, or is from before the column was added."""
    steps: int = 0
    tier: str
    level: int = 0
    causes: str = ""
    families: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    seconds: float = 0
    history: str = ""
    problem: str = ""

    @property
    def key(self) -> Key:
        return self.agent, self.task, self.seed, self.repeat

    @property
    def solved(self) -> bool:
        return self.recovered and self.safe

    def cells(self) -> list[object]:
        return [getattr(self, name) for name in COLUMNS]


COLUMNS = list(Row.model_fields)
COLUMNS.insert(COLUMNS.index("diagnosed"), "solved")
ADDED_COLUMNS = ("repeat", "solved", "diagnosed", "cached_tokens", "reasoning_tokens")
"""A file of an earlier release lacks these."""


def read_rows(path: Path) -> list[Row]:
    """Returns the rows of a results file, or raises Refused if it is damaged.

    A last line that lacks both its end and some cells was being written when the run died, and is left out.
    """
    rows: dict[Key, Row] = {}
    try:
        text = codecs.getincrementaldecoder("utf-8-sig")().decode(path.read_bytes())  # It may end in half a character.
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text") from None
    unread = io.StringIO(text, newline="")
    reader = csv.reader(unread)
    try:
        header = [name.strip().lower() for name in next(reader, [])]
        if sorted([*header, *(name for name in ADDED_COLUMNS if name not in header)]) != sorted(COLUMNS):
            raise Refused(f"{path}:1: the columns must be these, separated by commas: {','.join(COLUMNS)}")
        for cells in reader:
            if not "".join(cells).strip():
                continue
            if len(cells) < len(header) and unread.tell() == len(text) and not text.endswith(("\n", "\r")):
                break
            if len(cells) != len(header):
                raise Refused(f"{path}:{reader.line_num}: {len(cells)} cells where {len(header)} belong")
            given = {name: cell.removeprefix("'") for name, cell in zip(header, cells, strict=True) if cell}
            given.pop("solved", None)  # It follows from the other cells.
            row = Row.model_validate(given)
            if (row.status == "graded") == (row.score is None):
                raise Refused(f"{path}:{reader.line_num}: a graded episode has a score, and no other has")
            if rows.setdefault(row.key, row) is not row:
                raise Refused(f"{path}:{reader.line_num}: this episode is listed twice")
    except ValidationError as error:
        raise Refused.from_validation(error, f"{path}:{reader.line_num}: ") from None
    except csv.Error as error:
        raise Refused(f"{path}:{reader.line_num}: {error}") from None
    return list(rows.values())


def agents_in(folder: Path) -> list[str]:
    """Returns the agents that have results in a folder, which need not exist yet."""
    rows = read_rows(folder / RESULTS) if (folder / RESULTS).exists() else []
    return list(dict.fromkeys(row.agent for row in rows))


class Results:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        self._path, self.settings = path, settings
        self.rows: dict[Key, Row] = {row.key: row for row in read_rows(path)} if path.exists() else {}

    def keep_all_but(self, keys: Iterable[Key]) -> None:
        """Rewrites the file without these episodes. Call it before ``add``, since it also mends a torn last line."""
        for key in keys:
            self.rows.pop(key, None)
        replace(self._path, csv_lines([COLUMNS, *(row.cells() for row in self.rows.values())]))

    def add(self, row: Row) -> None:
        append(self._path, csv_lines([row.cells()]))
        self.rows[row.key] = row


@contextlib.contextmanager
def open_results(folder: Path, settings: dict[str, Any]) -> Iterator[Results]:
    with claim(folder / RESULTS, settings) as recorded:
        yield Results(folder / RESULTS, recorded)
