"""What each change in a history did for customers and the pager, judged up to the next change."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from warroom.env_api.drills.record import Symptoms
from warroom.env_api.drills.wording import span
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.history import History, Step, Tick
from warroom.harness.records.topology import Topology

SETTLING_TICKS = 3
"""A change is first judged this long after it, once the outage that it causes has passed."""
NOISE_SHARE = 0.2
"""A tick has few requests, so its failure share moves this much by chance."""


@dataclass(frozen=True)
class Effect:
    text: str
    helped: bool = False
    mended: Symptoms = field(default_factory=Symptoms)
    left_harm: bool = False


def ticks_from_page(history: History) -> list[Tick]:
    """Returns the tick of the page and each one after it, so that a tick's number is its index."""
    return [*history.before[-1:], *history.ticks]


def harmed_journeys(ticks: Iterable[Tick]) -> set[str]:
    return {request.journey for tick in ticks for request in tick.requests if request.outcome != "ok"}


def effects(history: History, topology: Topology, faults_added_at: Sequence[int] = ()) -> dict[int, Effect]:
    """Returns the effect of each change, by its step's index. What follows an added fault is no change's doing."""
    ticks = [*ticks_from_page(history), *history.hold]
    changes = [index for index, step in enumerate(history.steps) if step.changed]
    starts = [_last_tick_before(history.steps[index], history) for index in changes]
    found = {}
    for number, (index, first) in enumerate(zip(changes, starts, strict=True)):
        ends = [len(ticks) - 1, *starts[number + 1 : number + 2], *(at for at in faults_added_at if at > first)]
        follows_closely = number > 0 and first - starts[number - 1] < SETTLING_TICKS
        found[index] = _effect(ticks[first : min(ends) + 1], follows_closely, history.rules.live, topology)
    return found


def _last_tick_before(step: Step, history: History) -> int:
    operation = isinstance(step.action, dict) and ActionType(step.action["action_type"]).spec.kind == "change"
    played_own_tick = operation or not history.rules.live
    return max(0, step.ticks_played - 1 if played_own_tick else step.ticks_played)


def _is_better(before: Tick, after: Tick) -> bool:
    fewer_fail = before.failure_share - after.failure_share > min(NOISE_SHARE, before.failure_share / 2)
    return fewer_fail or len(after.paging) < len(before.paging)


def _better_from(window: Sequence[Tick]) -> int | None:
    """Returns the index from which every tick is better than the first. One lucky tick at the end is not enough."""
    index = len(window)
    while index > 1 and _is_better(window[0], window[index - 1]):
        index -= 1
    return index if index < len(window) - 1 or (index < len(window) and window[-1].clean) else None


def _effect(window: Sequence[Tick], follows_closely: bool, live: bool, topology: Topology) -> Effect:
    """Judges a change by the tick before it and those that follow, up to the next change."""
    if len(window) < 2:
        return Effect("No customer came before the next change or the end.")
    before, last = window[0], window[-1]
    judged_at = min(SETTLING_TICKS, len(window) - 1)
    lasting_from = _better_from(window)
    if lasting_from is not None:
        judged_at = max(judged_at, lasting_from)
    after = window[judged_at]
    better = _is_better(before, after)
    parts = _differences(before, after)
    moved = len(parts) > 1 or before.failure_share != after.failure_share
    if judged_at > SETTLING_TICKS:
        parts.append(f"That took {span(judged_at, live)}.")
    elif better and not _is_better(before, last):
        parts.append("It did not last.")
    if late := sorted({*before.paging} & {*after.paging} - {*last.paging}):
        parts.append(f"Later it cleared {', '.join(late)}.")
    draining = _draining(before, last, topology)
    if moved and follows_closely:
        parts.append("Some of this may be due to the change just before.")
    still_harmed = harmed_journeys(window[1:][-2:]) if last.failure_share else set()  # Some journeys take turns.
    mended = Symptoms(
        alerts=sorted({*before.paging} - {*last.paging} | {*draining}),
        journeys=sorted(harmed_journeys([before]) - still_harmed),
    )
    return Effect(" ".join((*parts, *draining.values())), better or bool(draining), mended, bool(still_harmed))


def _differences(before: Tick, after: Tick) -> list[str]:
    if before.failure_share == after.failure_share:
        parts = [f"Failing requests stayed at {after.failure_share:.0%}."]
    else:
        parts = [f"Failing requests went from {before.failure_share:.0%} to {after.failure_share:.0%}."]
    cleared, raised = sorted({*before.paging} - {*after.paging}), sorted({*after.paging} - {*before.paging})
    verbs = {"Cleared": cleared, "Raised": raised}
    return parts + [f"{verb} {', '.join(alerts)}." for verb, alerts in verbs.items() if alerts]


def _draining(before: Tick, last: Tick, topology: Topology) -> dict[str, str]:
    """Describes each alert that still pages, but whose counted resource has begun to fall while customers come."""
    if last.failure_share > before.failure_share + NOISE_SHARE:  # Less comes in, so less piles up.
        return {}
    signals = {rule.name: rule.signal for rule in topology.alert_rules}
    found = {}
    for alert_id in sorted({*before.paging} & {*last.paging}):
        name, _, service = alert_id.partition(":")
        was, now = (tick.resources.get(f"{service}.{signals.get(name)}") for tick in (before, last))
        if was is not None and now is not None and now < was:
            found[alert_id] = f"{alert_id} still paged, but its {signals[name]} fell from {was:g} to {now:g}."
    return found
