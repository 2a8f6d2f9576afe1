"""An evaluation's ``summary.json``: each agent's figures, with all that is needed to say what was measured."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from warroom.agents.evaluation import summary
from warroom.agents.evaluation.prices import Price
from warroom.agents.evaluation.results import RESULTS, Row
from warroom.agents.evaluation.suites import find_suite
from warroom.harness.records.saving import replace

SUMMARY = "summary.json"
FORMAT = 1


def _is_complete(rows: Sequence[Row], incidents: Sequence[tuple[str, int]]) -> bool:
    """Says whether every incident was graded, each as often as the others."""
    repeats = 1 + max(row.repeat for row in rows)
    return sum(row.score is not None for row in rows) == repeats * len(incidents)


def write(folder: Path, rows: Sequence[Row], settings: dict[str, Any], prices: Mapping[str, Price]) -> None:
    """Writes the file. Under a suite, it covers that suite's incidents and no others."""
    incidents = find_suite(settings["suite"]).incidents() if "suite" in settings else None
    if incidents:
        wanted = set(incidents)
        rows = [row for row in rows if (row.task, row.seed) in wanted]
    agents = {}
    for group in summary.groups(rows, lambda _: [""], prices):
        own = [row for row in rows if row.agent == group.agent]
        figures = {name: value for name, value in asdict(group).items() if name not in ("name", "agent")}
        agents[group.agent] = figures | {
            "complete": _is_complete(own, incidents) if incidents else None,
            "passes": [asdict(each) for each in summary.passes(own)],
        }
    content = {
        "format": FORMAT,
        "warroom": version("warroom"),
        "suite": settings.get("suite"),
        "results_sha256": hashlib.sha256((folder / RESULTS).read_bytes()).hexdigest(),
        "agents": agents,
        "settings": settings,
    }
    replace(folder / SUMMARY, json.dumps(content, indent=2).encode())
