"""``warroom progress``: progress by person, in the terminal."""

import json
import shlex
import sys
from typing import Literal

from rich.console import Console
from rich.table import Table

from warroom.env_api.drills.progress import Progress, Roster, Trend
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.summaries import Summaries
from warroom.faults.application import Application
from warroom.harness.records.spreadsheets import one_line

BARS = "▁▂▃▄▅▆▇█"


def _trend(trend: Trend) -> str:
    highest = max(trend.times) or 1
    bars = "".join(BARS[round((len(BARS) - 1) * ticks / highest)] for ticks in trend.times)
    return f"{bars} {trend.text} {trend.direction}".strip()


def _table(*columns: str) -> Table:
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for column in table.columns:
        column.overflow = "fold"
    return table


def _everyone(people: list[Progress]) -> Table:
    table = _table("person", "solved", "score", "families", "time to recover", "practise next")
    for each in people:
        table.add_row(
            one_line(each.name),
            f"{each.solved} of {each.drills}",
            "" if each.mean_score is None else f"{each.mean_score:.2f}",
            f"{each.practised} of {sum(bool(practice.family) for practice in each.families)}",
            "\n".join(map(_trend, each.trends)),
            each.next.title,
        )
    return table


def _print_person(console: Console, roster: Roster, person: Progress, url: str) -> None:
    table = _table("family", "solved", "last drill")
    for each in person.families:
        last = f"{one_line(each.last_at[:10])}, {'solved' if each.last_solved else 'not solved'}"
        table.add_row(
            one_line(each.title), *((f"{each.solved} of {each.drills}", last) if each.drills else ("", "never"))
        )
    console.print("", table, "", sep="\n")
    for _, note in roster.action_items(person.name):
        console.print(one_line(f"Open action item: {note.text}{f' (due {note.due})' if note.due else ''}"))
    suggestion = person.next
    drill = ["--family", suggestion.family] if suggestion.family else [suggestion.task]
    console.print(f"Next: {suggestion.title}. {suggestion.why}")
    console.print(f"  {shlex.join(['warroom', 'drill', *drill, '--name', one_line(person.name)])}", soft_wrap=True)
    console.print(f"  {url.rstrip('/')}/{suggestion.link}", soft_wrap=True)


def show(application: Application, name: str | None, form: Literal["table", "csv", "json"], url: str) -> list[str]:
    """Prints everyone's progress, or one person's in full. Returns what is wrong with records that it left out."""
    records = Records()
    listing = Summaries(records, application).complete()
    roster = Roster(listing.summaries, application)
    people = [roster.progress(name)] if name else roster.everyone()
    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 250)
    if form == "csv":
        sys.stdout.buffer.write(roster.csv(name))
    elif form == "json":
        print(json.dumps([each.model_dump() for each in people], indent=2))
    elif not people:
        console.print(f"No drill is saved in {records.folder}. Take one with: warroom drill --name NAME")
    else:
        console.print(_everyone(people))
        if name:
            _print_person(console, roster, people[0], url)
    return listing.problems
