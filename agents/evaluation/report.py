"""An evaluation's report, and a page for each episode. They are HTML that needs no script, server or network."""

import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from warroom.agents.evaluation import suites, summary
from warroom.agents.evaluation.plan import Key
from warroom.agents.evaluation.prices import Price
from warroom.agents.evaluation.results import Row
from warroom.agents.transcript import file_stem
from warroom.harness.errors import Refused
from warroom.harness.language.console import line_of
from warroom.harness.records.history import History
from warroom.harness.records.saving import replace

REPORT = "report.html"


def episode_stem(key: Key) -> str:
    """Returns a name for an episode's files. The checksum keeps apart names that differ only in odd characters."""
    return f"{file_stem(*key)}-{zlib.crc32(repr(key).encode()):08x}"


def _page_of(row: Row) -> str:
    return f"episodes/{episode_stem(row.key)}.html"


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"as": format, "line": line_of, "page": _page_of}
    return environment


def _or_no_fault(row: Row, names: str) -> list[str]:
    """Returns the faults or families to report a row under. An episode that never began has none."""
    return names.split() or (["no fault"] if row.history else [])


def render(
    rows: Sequence[Row],
    settings: dict[str, Any],
    unplayed: int = 0,
    prices: Mapping[str, Price] | None = None,
    with_pages: Container[Key] = (),
) -> str:
    agents = summary.groups(rows, lambda _: [""], prices)
    return (_templates().get_template("report.html")).render(
        rows=rows,
        unplayed=unplayed,
        settings=settings,
        within_suite=suites.is_within(settings.get("suite"), {(row.task, row.seed) for row in rows}),
        version=version("warroom"),
        with_pages=with_pages,
        overall=agents,
        passes={group.agent: summary.passes([row for row in rows if row.agent == group.agent]) for group in agents},
        by_tier=summary.groups(rows, lambda row: [row.tier]),
        by_task=summary.groups(rows, lambda row: [row.task]),
        by_family=summary.groups(rows, lambda row: _or_no_fault(row, row.families)),
        by_fault=summary.groups(rows, lambda row: _or_no_fault(row, row.causes)),
        comparisons=list(summary.comparisons(rows)),
    )


def write_page(folder: Path, row: Row, history: History) -> None:
    replies = defaultdict(list)
    for reply in history.transcript:
        replies[reply.after_step].append(reply)
    page = _templates().get_template("episode.html").render(row=row, history=history, replies=replies)
    path = folder / _page_of(row)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")


def write_pages(folder: Path, rows: Iterable[Row]) -> list[str]:
    """Writes these episodes' pages from their saved histories, and returns why any could not be read."""
    problems = []
    for row in rows:
        if row.history:
            try:
                write_page(folder, row, History.load(folder / row.history))
            except Refused as refusal:
                (folder / _page_of(row)).unlink(missing_ok=True)
                problems.append(str(refusal))
    return problems


def write(
    folder: Path, rows: Sequence[Row], settings: dict[str, Any], prices: Mapping[str, Price], unplayed: int = 0
) -> None:
    with_pages = {row.key for row in rows if row.history and (folder / _page_of(row)).exists()}
    replace(folder / REPORT, render(rows, settings, unplayed, prices, with_pages).encode())
