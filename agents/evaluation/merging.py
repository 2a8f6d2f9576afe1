"""Reads the folders of evaluations, of any release, as one. It changes none of them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from warroom.agents.evaluation.out_folder import SETTINGS, read_settings
from warroom.agents.evaluation.results import RESULTS, Row, read_rows
from warroom.harness.errors import Refused


@dataclass
class Comparable:
    """Results for which a seed means the same incident, under the same rules."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)

    def admits(self, settings: dict[str, Any]) -> bool:
        shared = (name for name in settings.keys() & self.settings.keys() if not name.startswith("agent "))
        return all(settings[name] == self.settings[name] for name in shared)

    def add(self, folder: Path, settings: dict[str, Any], rows: list[Row]) -> None:
        """Adds a folder's results. An agent that had other settings, or played an episode again, is kept apart."""
        taken = {row.key for row in self.rows}
        apart = {row.agent for row in rows if row.key in taken}
        apart |= {row.agent for row in self.rows if self._differs(f"agent {row.agent}", settings)}
        names = {agent: f"{agent} ({folder})" for agent in apart}
        self.rows += [row.model_copy(update={"agent": names.get(row.agent, row.agent)}) for row in rows]
        renamed = {f"agent {old}": f"agent {new}" for old, new in names.items()}
        self.settings |= {renamed.get(name, name): value for name, value in settings.items()}

    def _differs(self, name: str, settings: dict[str, Any]) -> bool:
        return self.settings.get(name) != settings.get(name)


def _rows_seen_from(out: Path, folder: Path) -> list[Row]:
    if not (folder / RESULTS).is_file():
        raise Refused(f"{folder} holds no {RESULTS}")
    return [
        row.model_copy(update={"history": row.history and os.path.relpath(folder.resolve() / row.history, out)})
        for row in read_rows(folder / RESULTS)
    ]


def merge(folders: Iterable[Path], out: Path) -> tuple[list[Row], dict[str, Any]]:
    """Returns the folders' rows, with their histories' paths as seen from ``out``, and their settings.

    Where results cannot be compared, each agent, task and setting is named after its folder, so that none are paired.
    """
    sets: list[Comparable] = []
    for folder in {each.resolve(): each for each in folders}.values():
        rows, settings = _rows_seen_from(out.resolve(), folder), read_settings(folder / SETTINGS)
        if not (fitting := next((each for each in sets if each.admits(settings)), None)):
            sets.append(fitting := Comparable(str(folder)))
        fitting.add(folder, settings, rows)
    if len(sets) == 1:
        return sets[0].rows, sets[0].settings
    rows = [
        row.model_copy(update={"agent": f"{row.agent} [{each.name}]", "task": f"{row.task} [{each.name}]"})
        for each in sets
        for row in each.rows
    ]
    return rows, {f"{name} [{each.name}]": value for each in sets for name, value in each.settings.items()}
