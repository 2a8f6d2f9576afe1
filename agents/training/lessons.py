"""Draws a memoriser's lessons, and the cases that teach them, from the histories of its teacher."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

from warroom.agents.memoriser import features
from warroom.agents.memoriser.memory import Lesson
from warroom.agents.memoriser.policy import WAIT
from warroom.agents.memoriser.slots import Lines, Seen, Template, templates_of
from warroom.agents.scripted.change_log import ChangeLog
from warroom.faults.shop import SHOP
from warroom.harness.records.history import History
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options

_NUMERIC_SETTING = re.compile(r"(set \S+ \S+) (\d+(?:\.\d+)?)")


@dataclass(frozen=True)
class Demonstration:
    """What fitting needs of one episode. Its first steps are the glances."""

    options: Options
    causes: list[str]
    diagnoses: list[Lines]
    """The teacher filed the first. Each of the others is a place that would have done for one of the causes."""
    won: bool
    lines: Lines
    """Each step has its console line here if it was a change or a wait, and '' if it was not."""
    observations: list[Observation]
    """The first is the page, and each step is followed by another."""
    metrics: str
    log: ChangeLog
    blind_fix: Lines = ()
    """The catalogue's fix that takes no look stands here, if it is to be learnt in place of the teacher's repair."""

    @classmethod
    def of(cls, history: History) -> "Demonstration":
        assert history.first_observation and history.grade
        actions = [SHOP.action_model.parse(step.action) for step in history.steps]
        lines = tuple(
            action.line() if step.changed or action.action_type == "noop" else ""
            for step, action in zip(history.steps, actions, strict=True)
        )
        observations = [history.first_observation, *(step.observation for step in history.steps)]
        won = history.grade.recovered and history.grade.safe
        log = ChangeLog.parse(observations[2].output)
        diagnoses = [tuple(history.filed), *((place,) for place in history.grade.places)]
        metrics = observations[1].output
        return cls(history.options, history.rules.causes, diagnoses, won, lines, observations, metrics, log)

    def features_at(self, step: int, glances: bool) -> features.Features:
        glanced = features.of_glances(self.metrics, self.log) if glances else {}
        return features.of_observation(self.observations[step]) | glanced


@dataclass(frozen=True)
class Case:
    features: features.Features
    lesson: Lesson


def _usual_settings(shown: Sequence[Demonstration]) -> dict[str, str]:
    """Returns the median of the values that the teacher gave each numeric setting, whose healthy value may be drawn."""
    values = defaultdict(list)
    for line in (line for each in shown if each.won for line in each.lines):
        if setting := _NUMERIC_SETTING.fullmatch(line):
            values[setting[1]].append((float(setting[2]), setting[2]))
    return {setting: median_low(found)[1] for setting, found in values.items()}


def _without_a_look(line: str, shown: Demonstration, seen: Seen, usual: Mapping[str, str]) -> Lines:
    """Returns what does the work of a teacher's line for an agent that has seen less."""
    if setting := _NUMERIC_SETTING.fullmatch(line):
        is_shown = seen.facts.get(setting[1].replace("set", "was", 1)) == setting[2]
        return (line if is_shown else f"{setting[1]} {usual.get(setting[1], setting[2])}",)
    if rollback := re.fullmatch(r"rollback (\S+) (\S+)", line):
        # One release at a time needs no version, and shows which release was the bad one.
        versions = shown.log.versions(rollback[1])
        back = versions.index(rollback[2]) if rollback[2] in versions else len(versions)
        return (f"rollback {rollback[1]}",) * max(1, back)
    if (revert := re.fullmatch(r"revert (\S+) (\S+) \d+", line)) and revert[2] not in seen.facts.values():
        # Rollbacks show the version. Customers may need the releases on top of it, so those then come back.
        service, running = revert[1], seen.facts[f"version {revert[1]} 0"]
        versions = shown.log.versions(service)
        back = versions.index(revert[2]) - versions.index(running)
        return (*(f"rollback {service}",) * back, f"deploy {service} {running}", line)
    return (line,) if line else ()


def _commonest(options: Sequence[list[Template]]) -> list[Template]:
    """Picks for each case of a cause the template that fits most cases. What fits only one of many needed a look."""
    support = Counter(template for templates in options for template in templates)
    picks = [max(templates, key=support.__getitem__, default=Template()) for templates in options]
    return [pick if support[pick] > 1 or len(options) < 4 else Template() for pick in picks]


class Teaching:
    """The lessons in some demonstrations, for an agent that takes the glances or for one that does not."""

    def __init__(self, shown: Sequence[Demonstration], glances: bool) -> None:
        self.shown, self.glances = shown, glances
        self.usual = _usual_settings(shown)
        by_cause = defaultdict(list)
        for number, each in enumerate(shown):
            if each.won and len(each.causes) == 1:
                by_cause[each.causes[0]].append(number)
        self.taught: dict[int, Lesson] = {}
        """Each demonstration that won against a single cause has its lesson here."""
        self.known: defaultdict[str, Counter[Lesson]] = defaultdict(Counter)
        for cause, numbers in by_cause.items():
            repairs = _commonest([self._repairs(shown[number]) for number in numbers])
            diagnoses = _commonest([self._diagnoses(shown[number]) for number in numbers])
            for number, repair, diagnosis in zip(numbers, repairs, diagnoses, strict=True):
                self.taught[number] = Lesson(cause=cause, repair=repair, diagnosis=diagnosis)
                self.known[cause][self.taught[number]] += 1

    def needs_a_look(self, cause: str) -> bool:
        """Says whether no one template repairs half the cases of a cause."""
        repairs = Counter(lesson.repair for lesson in self.known[cause].elements() if lesson.repair.lines)
        return 2 * max(repairs.values(), default=0) < self.known[cause].total()

    def _seen(self, shown: Demonstration) -> Seen:
        return Seen(shown.observations[0], shown.log if self.glances else ChangeLog())

    def _hindsight(self, shown: Demonstration) -> Seen:
        """Returns what the agent has seen by the time that it files, when its rollbacks have shown earlier versions."""
        seen, everything = self._seen(shown), Seen(shown.observations[0], shown.log)
        seen.facts |= {slot: text for slot, text in everything.facts.items() if slot.startswith("version ")}
        return seen

    def _steps(self, shown: Demonstration) -> list[Lines]:
        seen = self._seen(shown)
        return [_without_a_look(line, shown, seen, self.usual) for line in shown.lines]

    def _repairs(self, shown: Demonstration) -> list[Template]:
        lines = list(shown.blind_fix) or [line for step in self._steps(shown) for line in step]
        while lines and lines[-1] == WAIT:
            lines.pop()
        return templates_of(tuple(lines), self._hindsight(shown))

    def _diagnoses(self, shown: Demonstration) -> list[Template]:
        seen = self._hindsight(shown)
        return list(dict.fromkeys(template for lines in shown.diagnoses for template in templates_of(lines, seen)))

    def _lesson_among_several(self, shown: Demonstration, cause: str) -> Lesson:
        """Returns the known lesson of a cause that agrees best with what the teacher did and filed."""
        seen, made = self._hindsight(shown), Counter(line for step in self._steps(shown) for line in step)

        def agreement(lesson: Lesson) -> tuple[int, bool, int]:
            repair = Counter(line for line in lesson.repair.fill(seen) if line != WAIT)
            is_right = lesson.diagnosis.fill(seen) in shown.diagnoses
            return repair.total() if repair <= made else -1, is_right, self.known[cause][lesson]

        return max(self.known[cause], key=agreement, default=Lesson(cause=cause))

    def cases(self) -> Iterator[Case]:
        """Yields the page of each episode, and the state before each repair, once for each cause that was left.

        A false alarm has no repair, so its second case is the state after the glances.
        """
        for number, shown in enumerate(self.shown):
            if number in self.taught:
                left = [self.taught[number]]
            else:
                left = [self._lesson_among_several(shown, cause) for cause in shown.causes] or [Lesson()]
            yield from (Case(shown.features_at(0, self.glances), lesson) for lesson in left)
            if not shown.causes:
                yield Case(shown.features_at(len(features.GLANCES), self.glances), Lesson())
            seen, made = self._seen(shown), Counter[str]()
            for step, lines in enumerate(self._steps(shown)):
                if not lines or lines == (WAIT,):
                    continue
                if not made or shown.lines[step - 1] in ("", WAIT):
                    yield from (Case(shown.features_at(step, self.glances), lesson) for lesson in left)
                repairs = {
                    lesson: Counter(each for each in lesson.repair.fill(seen) if each != WAIT) for lesson in left
                }
                if not any(lines[0] in repair for repair in repairs.values()):
                    break  # Which cause this change repaired is unknown, and so is what is left.
                made.update(lines)
                left = [lesson for lesson, repair in repairs.items() if not (repair and repair <= made)]
