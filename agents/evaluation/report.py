"""An evaluation's report: one HTML page that needs no script and no network."""

from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2

from warroom.agents.evaluation import summary
from warroom.agents.evaluation.results import Row


def _families(row: Row) -> list[str]:
    """Returns the families to report a row under. An episode that never began has none."""
    return row.families.split() or (["no fault"] if row.history else [])


def render(rows: Sequence[Row], settings: dict[str, Any], unplayed: int = 0) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["as"] = format
    template = (files("warroom.agents.evaluation") / "report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        rows=rows,
        unplayed=unplayed,
        settings=settings,
        version=version("warroom"),
        overall=summary.groups(rows, lambda _: [""]),
        by_tier=summary.groups(rows, lambda row: [row.tier]),
        by_task=summary.groups(rows, lambda row: [row.task]),
        by_family=summary.groups(rows, _families),
        comparisons=list(summary.comparisons(rows)),
    )
