"""A training run's folder: its settings, which a resumed run must share, and ``metrics.jsonl``."""

import json
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from warroom.agents.evaluation.out_folder import claim
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.records.saving import replace

METRICS = "metrics.jsonl"


def open_run(folder: Path, recipe: str, **settings: object) -> AbstractContextManager[object]:
    return claim(folder / METRICS, {"recipe": recipe, "catalogue_version": CATALOGUE_VERSION, **settings})


def write_metrics(folder: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Replaces all rows at once, so that those after a checkpoint go when a run resumes from it."""
    finite = ({name: None if value != value else value for name, value in row.items()} for row in rows)
    replace(folder / METRICS, "".join(f"{json.dumps(row)}\n" for row in finite).encode())


def read_metrics(folder: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (folder / METRICS).read_text(encoding="utf-8-sig").splitlines() if line]
