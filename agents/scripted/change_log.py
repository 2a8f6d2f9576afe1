"""Reads what a bare ``changes`` shows."""

import math
import re
from dataclasses import dataclass

NUMBER = r"-?\d+(?:\.\d+)?"
_SETTING = re.compile(r"(?:: |  )([-+])([\w.-]+)(?: = | )(.*?)(?=  [-+]|$)")


@dataclass(frozen=True)
class Entry:
    kind: str
    service: str
    version: str
    summary: str

    def settings(self, sign: str) -> dict[str, str]:
        """Returns the settings that a config change took out (``-``) or put in (``+``)."""
        return {key: value.strip("\"';") for found, key, value in _SETTING.findall(self.summary) if found == sign}


@dataclass(frozen=True)
class ChangeLog:
    entries: tuple[Entry, ...] = ()
    """The newest comes first."""
    jobs: tuple[str, ...] = ()
    """These jobs are active. The one that runs most often comes first."""

    @classmethod
    def parse(cls, text: str) -> "ChangeLog":
        rows = [row for table in text.split("\n\n") for row in _rows(table)]
        entries = [
            Entry(row["kind"], row.get("service", ""), row.get("version", ""), row.get("what", ""))
            for row in rows
            if "kind" in row
        ]
        active = [row for row in rows if "job" in row and row.get("state") == "active"]
        active.sort(key=lambda row: int(re.sub(r"\D", "", row.get("every", "")) or 0))
        return cls(tuple(entries), tuple(row["job"] for row in active))

    def versions(self, service: str) -> list[str]:
        """Returns the versions of a service that were deployed, each once, the highest first."""
        deployed = {entry.version for entry in self.entries if entry.kind == "deploy" and entry.service == service}
        return sorted(deployed, key=version_numbers, reverse=True)


def version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _rows(table: str) -> list[dict[str, str]]:
    header, *lines = table.splitlines() or [""]
    columns = [name.strip() for name in header.split("|")]
    cells = ([cell.strip() for cell in line.split("|", len(columns) - 1)] for line in lines)
    return [dict(zip(columns, row, strict=False)) for row in cells if len(row) > 1]


def growth(old: str, new: str) -> float:
    """Returns the logarithm of how far a setting grew, or 0 if it is no number."""
    before, after = re.match(NUMBER, old), re.match(NUMBER, new)
    return math.log((abs(float(after[0])) + 0.1) / (abs(float(before[0])) + 0.1)) if before and after else 0
