"""How a memoriser plays: it holds odds on its lessons, tries the likeliest repair, and revises them by what follows."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from warroom.agents.memoriser import features
from warroom.agents.memoriser.memory import Lesson, Memory
from warroom.agents.memoriser.slots import Lines, Seen
from warroom.agents.scripted.change_log import ChangeLog
from warroom.faults.desk import Desk

WAIT = "wait"
PATIENCE_TICKS = 3
WORTH_PATIENCE = 0.7
"""A repair with these odds is watched for more than one tick."""
WORTH_A_WAIT = 0.05
"""With these odds on a false alarm, a page gets one tick to pass by itself."""
EARLIER_ODDS = 2 / 3
RULED_OUT = 0.02
"""A lesson keeps this share of its odds once its repair was refused, or was made to no effect."""
MASKED = 0.4
"""It keeps this share instead if the incident has several causes, since another may hide the effect."""
DOUBT = 0.05
"""These odds are kept for an incident like none in training, so that the last lesson left does not look certain."""
WORTH_WATCHING = 0.1
"""A change is watched if it finishes the repairs of this share of the odds that asked for it."""
WORTH_A_FREE_TRY = 0.03
WORTH_A_COSTLY_TRY = 0.15
"""Past par plus one, a change costs 40% of the score, so it needs this chance of being right."""


def _pages(desk: Desk) -> set[str]:
    return {alert.alert_id for alert in desk.observation.alerts if alert.severity == "page"}


def _changes(lines: Sequence[str]) -> int:
    return len(lines) - lines.count(WAIT)


def _lacking(repair: Lines, made: Counter[str]) -> list[str]:
    """Returns the lines of a repair that have yet to be sent."""
    spare, lacking = made.copy(), []
    for line in repair:
        spare[line] -= 1
        if spare[line] < 0:
            lacking.append(line)
    return lacking


class Player:
    """One episode of a memoriser."""

    def __init__(self, memory: Memory, desk: Desk) -> None:
        self.memory, self.desk = memory, desk
        page = desk.observation
        self.glanced: features.Features = {}
        log = ChangeLog()
        if memory.glances:
            metrics, changes = map(desk.look, features.GLANCES)
            log = ChangeLog.parse(changes)
            self.glanced = features.of_glances(metrics, log)
        self.seen = Seen(page, log)
        self.repairs = {lesson: lesson.repair.fill(self.seen) for lesson in memory.lessons}
        self.odds = memory.classify(features.of_observation(page) | self.glanced)
        self.causes = round(memory.causes_by_steps.get(page.max_steps, 1))
        self.paged = any(alert.severity == "page" for alert in page.alerts)
        self.changes = 0
        self.first_repair: Lines = ()
        self.made: Counter[str] = Counter()
        self.refused: set[str] = set()
        self.renamed: dict[str, str] = {}
        """Each remembered name that the stack did not know is mapped to the one that was used instead."""
        self.cured: list[Lesson] = []

    def play(self) -> None:
        if self.paged and self.odds.get(Lesson(), 0) >= WORTH_A_WAIT:
            self._watch(0 if self.memory.glances else 1)
            self.paged = self.desk.paging
            self._classify_again(afresh=not self.paged)
        if self._by_cause(self._belief())[0][0]:
            self._repair()
        filed = self._diagnosis()
        if self.desk.send(f"done {' '.join(filed)}").error and not self.desk.observation.grade:
            self.desk.send("done")

    def _is_made(self, lesson: Lesson) -> bool:
        return bool(self.repairs[lesson]) and not _lacking(self.repairs[lesson], self.made)

    def _belief(self) -> dict[Lesson, float]:
        """Returns the odds on the causes that are still there, given what came of the changes so far."""
        known = {lesson.cause for lesson in self.cured}
        belief = {}
        for lesson, odds in self.odds.items():
            if self.refused.intersection(self.repairs[lesson]) or lesson.cause in known:
                odds *= RULED_OUT
            elif self.paged and self._is_made(lesson):
                odds *= RULED_OUT if self.causes - len(self.cured) <= 1 else MASKED
            belief[lesson] = odds
        total = sum(belief.values()) + DOUBT
        return {lesson: odds / total for lesson, odds in belief.items()}

    @staticmethod
    def _by_cause(belief: dict[Lesson, float]) -> list[tuple[str, float]]:
        odds: defaultdict[str, float] = defaultdict(float)
        for lesson, share in belief.items():
            odds[lesson.cause] += share
        return sorted(odds.items(), key=lambda each: -each[1])

    def _next_repair(self) -> tuple[Lines, float]:
        """Finds the line that most of the odds ask for next. Returns the likeliest repair that asks, and those odds."""
        votes: defaultdict[str, float] = defaultdict(float)
        repairs: dict[str, Lines] = {}
        for lesson, odds in sorted(self._belief().items(), key=lambda each: -each[1]):
            repair = self.repairs[lesson]
            if (lacking := _lacking(repair, self.made)) and not self.refused.intersection(repair):
                votes[lacking[0]] += odds
                repairs.setdefault(lacking[0], repair)
        line = max(votes, key=votes.__getitem__, default="")
        return repairs.get(line, ()), votes[line]

    def _is_worth_trying(self, repair: Lines, odds: float) -> bool:
        """Weighs a repair's chance against care, which allows par plus one changes."""
        left = max(1, self.causes - len(self.cured))
        # With no page to watch, the first repair may have worked unseen, and then its par is the one that counts.
        par = _changes(repair if self.paged else self.first_repair or repair)
        par += left - 1 + sum(_changes(self.repairs[lesson]) for lesson in self.cured)
        if self.changes + _changes(_lacking(repair, self.made)) <= par + 1:
            return odds * left >= WORTH_A_FREE_TRY
        return self.paged and odds * left >= WORTH_A_COSTLY_TRY

    def _repair(self) -> None:
        pages = _pages(self.desk)
        while self._steps_left() > 1:
            repair, odds = self._next_repair()
            if not self._is_worth_trying(repair, odds):
                return
            self.first_repair = self.first_repair or repair
            line = _lacking(repair, self.made)[0]
            untried = {lesson: share for lesson, share in self._belief().items() if not self._is_made(lesson)}
            self._send(line)
            finished = {lesson: share for lesson, share in untried.items() if self._is_made(lesson)}
            if not self.paged or sum(finished.values()) < odds * WORTH_WATCHING:
                continue
            self._watch(PATIENCE_TICKS if sum(finished.values()) >= WORTH_PATIENCE else 1)
            before, pages = pages, _pages(self.desk)
            if helped := not pages or (self.causes > 1 and bool(before - pages)):
                self.cured.append(self._likeliest(finished))
            self._classify_again(afresh=helped)
            if not pages and (len(self.cured) >= self.causes or not self.desk.ticket):
                return
            self.paged = bool(pages)

    def _classify_again(self, *, afresh: bool) -> None:
        """Classifies the newest observation. The earlier ones still count, unless the state has really changed."""
        now = self.memory.classify(features.of_observation(self.desk.observation) | self.glanced)
        kept = 0 if afresh else EARLIER_ODDS
        self.odds = {each: kept * self.odds.get(each, 0) + (1 - kept) * now.get(each, 0) for each in self.odds | now}

    def _steps_left(self) -> int:
        return self.desk.observation.max_steps - self.desk.observation.current_step

    def _send(self, line: str) -> None:
        """Sends a line, and notes whether it was refused. A refusal that lists the right names gets a second try."""
        self.desk.do(line)
        self.changes += line != WAIT
        offer = re.search(r"'([^']+)'; choose from: (.+)", self.desk.observation.error or "")
        if offer and (wrong := offer[1]) in line.split() and self._steps_left() > 1:
            remembered = {word for repair in self.repairs.values() for each in repair for word in each.split()}
            self.renamed[wrong] = max(offer[2].split(", "), key=remembered.__contains__)
            self.desk.do(line.replace(wrong, self.renamed[wrong]))
            self.changes += 1
        observation = self.desk.observation
        self.seen.note_versions(observation)
        self.repairs = {lesson: lesson.repair.fill(self.seen) for lesson in self.repairs}
        if observation.error and not observation.output:
            self.refused.add(line)
        else:
            self.made[line] += 1

    def _watch(self, ticks: int) -> None:
        """Waits while something pages. A change fails requests of its own tick, and a backlog takes time to drain."""
        for _ in range(ticks):
            if self.desk.paging and self._steps_left() > 1:
                self.desk.wait()

    def _likeliest(self, belief: dict[Lesson, float]) -> Lesson:
        """Returns the likeliest lesson among those whose diagnosis most of the odds agree on."""
        votes: defaultdict[Lines, float] = defaultdict(float)
        for lesson, odds in belief.items():
            if filled := lesson.diagnosis.fill(self.seen):
                votes[filled] += odds
        return max(belief, key=lambda lesson: (votes[lesson.diagnosis.fill(self.seen)], belief[lesson]))

    def _diagnosis(self) -> list[str]:
        blamed, belief = list(self.cured), self._belief()
        if not (self.made or self.refused or self._by_cause(belief)[0][0]):
            return []
        while len(blamed) < self.causes:
            known = {"", *(lesson.cause for lesson in blamed)}
            if not (belief := {lesson: odds for lesson, odds in belief.items() if lesson.cause not in known}):
                break
            blamed.append(self._likeliest(belief))
        filed = [line for lesson in blamed for line in lesson.diagnosis.fill(self.seen)]
        for wrong, right in self.renamed.items():
            filed = [line.replace(f":{wrong}", f":{right}") for line in filed]
        return list(dict.fromkeys(filed))
