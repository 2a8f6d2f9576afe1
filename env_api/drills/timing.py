"""How long a response took: to detect, to recover, and to tell people."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from warroom.env_api.drills.effects import Effect, effects, ticks_from_page
from warroom.env_api.drills.record import Moment, Timing
from warroom.faults.application import Application
from warroom.harness.episode.handlers.incident import MAX_FILED
from warroom.harness.errors import Refused
from warroom.harness.grading.diagnosis import diagnose
from warroom.harness.language.declarations import ActionType
from warroom.harness.language.places import read_causes
from warroom.harness.records.history import History, Step


def update_ticks(steps: Sequence[Step]) -> list[int]:
    """Returns the tick of each status update."""
    actions = ((step.action, step.ticks_played) for step in steps if not step.observation.error)
    return [tick for action, tick in actions if isinstance(action, dict) and action["action_type"] == ActionType.REPORT]


def effects_in(history: History, application: Application, moments: Sequence[Moment]) -> dict[int, Effect]:
    return effects(history, application.topology, [each.tick for each in moments if each.kind == "fault"])


def timing(history: History, application: Application, moments: Sequence[Moment] = ()) -> Timing:
    updates, recovered = update_ticks(history.steps), _recovered_at(history)
    return Timing(
        detected=_detected_at(history, application, effects_in(history, application, moments), recovered),
        recovered=recovered,
        first_update=min(updates, default=None),
        longest_silence=max(later - earlier for earlier, later in pairwise([0, *updates, len(history.ticks)])),
    )


def _recovered_at(history: History) -> int | None:
    """Returns the tick from which nothing failed or paged, or of a later change that put damaged records right.

    An incident that did not show at the page has no such tick, and so lasts until the last change.
    """
    if not (history.grade and history.grade.recovered and history.rules.causes):
        return None
    ticks = ticks_from_page(history)
    clean_from = max((index + 1 for index, tick in enumerate(ticks) if not tick.clean), default=0)
    mends = [step for step in history.steps if step.changed and (ticks[0].clean or _mends_records(step))]
    return min(max([clean_from, *(step.ticks_played for step in mends)]), len(history.ticks))


def _mends_records(step: Step) -> bool:
    fields = step.action if isinstance(step.action, dict) else {}
    writes_rows = re.search(r"\b(insert into|update \w+ set)\b", fields.get("query", ""), re.IGNORECASE)
    return bool(step.puts_back or writes_rows or fields.get("action_type") == ActionType.CALL_PROVIDER)


def _detected_at(
    history: History, application: Application, effect_of: Mapping[int, Effect], recovered: int | None
) -> int | None:
    """Returns the tick of the first true cause filed or helpful change, which is never after the recovery."""
    found = [history.steps[index].ticks_played for index, effect in effect_of.items() if effect.helped]
    found += [step.ticks_played for step in history.steps if _files_a_true_cause(step, history, application)]
    found += [step.ticks_played for step in history.steps if _undoes_a_true_cause(step, history)]
    if recovered is not None:  # Some change cured it, even if none showed an effect of its own.
        made = (step.ticks_played for step in history.steps if step.changed and step.ticks_played <= recovered)
        found.append(max(made, default=recovered))
    return min(found, default=None)


def _undoes_a_true_cause(step: Step, history: History) -> bool:
    """Says whether a change went to the right place, which for a silent fault no customer's request can show."""
    if isinstance(step.action, str) or not step.changed:
        return False
    if step.action["action_type"] == ActionType.REVERT_CHANGE:
        return bool(diagnose([f"release:{step.action['service']}@{step.action['version']}"], history.rules).found)
    return bool(step.puts_back)


def _files_a_true_cause(step: Step, history: History, application: Application) -> bool:
    if isinstance(step.action, str) or step.observation.error or "root_cause" not in step.action:
        return False
    if step.action["action_type"] != ActionType.WITHDRAW_CAUSE:
        with contextlib.suppress(Refused):  # The history may be of another application.
            names = [*application.faults(), *history.rules.causes]
            filed = read_causes(step.action["root_cause"], application.topology, names)
            return bool(diagnose(filed[:MAX_FILED], history.rules).found)
    return False
