"""Progress by person: what each has practised, how fast they recover, and what they should practise next."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean, median
from urllib.parse import urlencode

from pydantic import BaseModel

from warroom.env_api.drills.choosing import families, tiers
from warroom.env_api.drills.record import Note, Role
from warroom.env_api.drills.summaries import Summary
from warroom.env_api.drills.wording import span
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.records.spreadsheets import csv_lines

TREND_DRILLS = 20
COMPARED_DRILLS = 5
"""A trend sets this many of the newest recoveries, at most, against as many before them."""
STEADY_SHARE = 0.1
FALSE_ALARMS = "False alarms"
CSV_COLUMNS = (
    *("person", "role", "drill", "started_at", "task", "seed", "assigned", "ending", "score", "recovered", "safe"),
    *("families", "causes", "hints", "unit", "time_to_detect", "time_to_recover", "time_to_first_update"),
    *("longest_silence", "contributing_factors", "action_items"),
)


class Practice(BaseModel):
    """One person's record with one family."""

    family: str = ""
    """This is empty for a family that cannot be assigned."""
    title: str
    drills: int = 0
    solved: int = 0
    last_at: str = ""
    last_solved: bool = False


class Trend(BaseModel):
    live: bool
    times: list[int]
    """These are the newest times to recover, oldest first: in seconds if live, and otherwise in steps."""
    direction: str
    text: str


class Suggestion(BaseModel):
    family: str = ""
    task: str = ""
    title: str
    why: str
    link: str
    """This follows the server's address, and assigns the drill."""


class Progress(BaseModel):
    name: str
    drills: int
    """This counts the drills that got a score, as the figures below do."""
    unfinished: int
    solved: int
    mean_score: float | None
    last_at: str
    roles: dict[Role, int]
    practised: int
    families: list[Practice]
    trends: list[Trend]
    next: Suggestion


@lru_cache(4096)
def _key(name: str) -> str:
    """Returns what all spellings of a name share, whatever their letter case."""
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def is_solved(drill: Summary) -> bool:
    return drill.recovered and drill.safe is not False


class Roster:
    """Everyone who has taken a drill. It is given the drills with the newest first."""

    def __init__(self, summaries: Sequence[Summary], application: Application) -> None:
        self._tiers = tiers(application)
        self._titles = {name: fault.family.title for name, fault in application.faults().items()}
        self._assignable = {family.title: str(family) for family in families(application)}
        self._summaries = summaries
        self._families_in = {drill.id: self._families_of(drill) for drill in summaries}
        self._names: dict[str, str] = {}
        self._drills: dict[str, dict[str, tuple[Summary, Role | None]]] = {}
        for drill in summaries:
            for person in drill.team:
                self._names.setdefault(key := _key(person.name), person.name)
                self._drills.setdefault(key, {}).setdefault(drill.id, (drill, person.role))

    def everyone(self) -> list[Progress]:
        return [self.progress(self._names[key]) for key in sorted(self._names)]

    def drills_of(self, name: str) -> list[tuple[Summary, Role | None]]:
        if _key(name) not in self._drills:
            raise Refused(f"nobody called {name[:50]!r} has taken a drill")
        return list(self._drills[_key(name)].values())

    def action_items(self, name: str) -> list[tuple[str, Note]]:
        """Returns the open action items that a person owns, each with its drill's id."""
        notes = ((drill.id, note) for drill in self._summaries for note in drill.notes)
        return [(drill, note) for drill, note in notes if not note.done and _key(note.owner) == _key(name)]

    def progress(self, name: str) -> Progress:
        taken = self.drills_of(name)
        name = self._names[_key(name)]
        scored = [drill for drill, _ in reversed(taken) if drill.score is not None]
        practice = self._practice(scored)
        roles: dict[Role, int] = {}
        for drill, role in taken:
            if role and len(drill.team) > 1:
                roles[role] = roles.get(role, 0) + 1
        return Progress(
            name=name,
            drills=len(scored),
            unfinished=len(taken) - len(scored),
            solved=sum(map(is_solved, scored)),
            mean_score=round(fmean(drill.score or 0 for drill in scored), 3) if scored else None,
            last_at=taken[0][0].started_at,
            roles=roles,
            practised=sum(bool(each.family and each.drills) for each in practice),
            families=practice,
            trends=[trend for live in (True, False) if (trend := _trend(scored, live))],
            next=self._suggest(name, [each for each in practice if each.family]),
        )

    def _families_of(self, drill: Summary) -> list[str]:
        titles = (title or self._titles.get(name, "") for name, title in drill.causes.items())
        if not drill.causes and drill.task_id in self._tiers:
            return [FALSE_ALARMS]
        return list(dict.fromkeys(filter(None, titles)))

    def _practice(self, oldest_first: Sequence[Summary]) -> list[Practice]:
        met: dict[str, list[Summary]] = {title: [] for title in self._assignable}
        for drill in oldest_first:
            for title in self._families_in[drill.id]:
                met.setdefault(title, []).append(drill)
        return [
            Practice(
                family=self._assignable.get(title, ""),
                title=title,
                drills=len(drills),
                solved=sum(map(is_solved, drills)),
                last_at=drills[-1].started_at if drills else "",
                last_solved=bool(drills) and is_solved(drills[-1]),
            )
            for title, drills in met.items()
        ]

    def _suggest(self, name: str, practice: list[Practice]) -> Suggestion:
        """Picks a family that went badly last time, or else a new one, or else a weak one, or else the hardest tier."""
        if unsolved := [each for each in practice if each.drills and not each.last_solved]:
            chosen, why = min(unsolved, key=lambda each: each.last_at), "The last drill with it was not solved."
        elif new := [each for each in practice if not each.drills]:
            chosen, why = new[0], "It has not been practised yet."
        elif weak := [each for each in practice if each.solved * 2 <= each.drills]:
            chosen = min(weak, key=lambda each: each.solved / each.drills)
            why = f"Only {chosen.solved} of {chosen.drills} drills with it were solved."
        else:
            task, why = self._tiers[-1], "The last drill with each family was solved."
            return Suggestion(task=task, title=f"The {task} tier", why=why, link=_link(name, task=task))
        return Suggestion(family=chosen.family, title=chosen.title, why=why, link=_link(name, family=chosen.family))

    def csv(self, name: str | None = None) -> bytes:
        """Returns a row for each drill of each person, or of one."""
        names = [name] if name else [self._names[key] for key in sorted(self._names)]
        return csv_lines([CSV_COLUMNS, *(row for each in names for row in self._rows(each))])

    def _rows(self, name: str) -> Iterator[list[object]]:
        for drill, role in reversed(self.drills_of(name)):
            times = drill.timing.model_dump().values() if drill.timing else [None] * 4
            factors = [note.text for note in drill.notes if note.kind == "factor"]
            actions = [_action_item(note) for note in drill.notes if note.kind == "action"]
            yield [
                *(self._names[_key(name)], role, drill.id, drill.started_at, drill.task_id, drill.seed, drill.assigned),
                *(drill.ending, drill.score, drill.recovered, None if drill.score is None else drill.safe),
                *(" | ".join(self._families_in[drill.id]), " | ".join(drill.causes), drill.hints),
                *("seconds" if drill.live else "steps", *times, " | ".join(factors), " | ".join(actions)),
            ]


def _action_item(note: Note) -> str:
    details = filter(None, (note.owner, f"due {note.due}" if note.due else "", "done" if note.done else "open"))
    return f"{note.text} ({', '.join(details)})"


def _link(name: str, **drill: str) -> str:
    return f"#/assigned/{urlencode(drill | {'for': name})}"


def _trend(oldest_first: Sequence[Summary], live: bool) -> Trend | None:
    recoveries = (drill.timing.recovered for drill in oldest_first if drill.timing and drill.live == live)
    times = [ticks for ticks in recoveries if ticks is not None][-TREND_DRILLS:]
    if not times:
        return None
    count = min(COMPARED_DRILLS, len(times) // 2)
    if not count:
        return Trend(live=live, times=times, direction="", text=span(times[0], live))
    now, before = round(median(times[-count:])), round(median(times[-2 * count : -count]))
    direction = "steady" if abs(now - before) <= STEADY_SHARE * before else "faster" if now < before else "slower"
    return Trend(live=live, times=times, direction=direction, text=f"{span(now, live)}, from {span(before, live)}")
