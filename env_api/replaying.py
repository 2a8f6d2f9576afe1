"""What it takes to play an episode's steps again on another stack, and to know that they went the same way."""

import ast
import contextlib
import re
from collections.abc import Mapping

from warroom.harness.errors import Diverged, Refused
from warroom.harness.language.action import Action, as_sent
from warroom.harness.records.history import History, Move, Step, Tick

_ABOUT_BACKENDS = re.compile(r"(?i)pid|backend")
_NUMBER = re.compile(r"(?<![\w.])[0-9]{1,10}(?![\w.])")
_MOVE_FACTS = [name for name in Move.model_fields if name != "action"]


def action_of(step: Step) -> object:
    """Returns a step's action as it was sent. One that made no sense was saved as Python would write it."""
    if isinstance(step.action, str):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return ast.literal_eval(step.action)
    return step.action


def numbers_in(text: str) -> set[int]:
    return set(map(int, _NUMBER.findall(text)))


def may_name_backend(given: object) -> bool:
    """Says whether an action could hold a database's pid. It is quick, and errs towards yes."""
    text = str(given) if isinstance(given, Action) else as_sent(given)
    return bool(_ABOUT_BACKENDS.search(text) and _NUMBER.search(text))


def matched(theirs: Mapping[str, int], ours: Mapping[str, int]) -> dict[int, int]:
    """Returns our pid for each of theirs, given each stack's backends by name."""
    return {pid: ours[name] for name, pid in theirs.items() if name in ours}


def with_pids(given: object, pids: Mapping[int, int], model: type[Action]) -> object:
    """Returns the action with these pids replaced in its SQL, or in the SQL that it asks approval for."""
    try:
        fields = model.parse(given).fields()
    except Refused:
        return given
    for name in fields.keys() & {"query", "action"}:
        fields[name] = _NUMBER.sub(lambda number: str(pids.get(int(number[0]), number[0])), fields[name])
    return fields


def _outcomes(tick: Tick) -> list[tuple[str, int, str]]:
    return [(request.journey, request.customer, request.outcome) for request in tick.requests]


def _check_same(when: str, facts: Mapping[str, tuple[object, object]]) -> None:
    if different := [name for name, (was, now) in facts.items() if was != now]:
        raise Diverged(f"the replay differs from the episode {when}, in: {', '.join(different)}")


def _tick_facts(was: Tick, now: Tick) -> dict[str, tuple[object, object]]:
    return {"what customers got": (_outcomes(was), _outcomes(now)), "the alerts that page": (was.paging, now.paging)}


def check_start(original: History, replay: History) -> None:
    """Raises Diverged unless the replay has met the same incident."""
    facts = _tick_facts(original.before[-1], replay.before[-1])
    _check_same("at its reset", facts | {"the incident": (original.rules, replay.rules)})


def check_last_step(original: History, replay: History) -> None:
    """Raises Diverged unless the replay's newest step went as it did at first, in all that the grade reads."""
    number, now = len(replay.steps), replay.steps[-1]
    was, when = original.steps[number - 1], f"at step {number}"
    facts: dict[str, tuple[object, object]] = {name: (getattr(was, name), getattr(now, name)) for name in _MOVE_FACTS}
    _check_same(when, facts | {"whether it ended": (False, replay.grade is not None)})
    _check_same(when, _tick_facts(original.ticks[was.ticks_played - 1], replay.ticks[-1]))
    if number == len(original.steps):
        earned = {"filed": (original.filed, replay.filed), "checkpoints": (original.checkpoints, replay.checkpoints)}
        _check_same(when, earned)
