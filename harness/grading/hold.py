"""Judges the ticks of a hold."""

from collections import Counter

from warroom.harness.records.history import History, Limits, Tick


def settled(ticks: list[Tick], limits: Limits) -> list[Tick]:
    """Returns the ticks that count, which are all but the few bad ones at the start."""
    first_clean = next((index for index, tick in enumerate(ticks) if tick.clean), len(ticks))
    return ticks[min(first_clean, limits.settling_ticks) :]


def complaints(ticks: list[Tick], needed: int, limits: Limits) -> list[str]:
    """Says why these ticks do not show a target that holds, if they do not."""
    ticks = settled(ticks, limits)
    requests = [request for tick in ticks for request in tick.requests]
    found = []
    if failed := Counter(request.journey for request in requests if request.outcome != "ok"):
        found.append(f"{failed.total()} of {len(requests)} requests failed or got a wrong answer ({', '.join(failed)})")
    if paging := sorted({alert for tick in ticks for alert in tick.paging}):
        found.append(f"{', '.join(paging)} still paged")
    at_start = ticks[0].resources if ticks else {}
    for name, first in at_start.items():
        last = ticks[-1].resources.get(name, first)
        if last - first > limits.allowed_rise.get(name.partition(".")[2], 0):
            found.append(f"{name} climbed from {first:g} to {last:g}")
    if not found and len(ticks) < needed:
        found.append(f"only {len(ticks)} of {needed} ticks were played")
    return found


def held_ticks(history: History) -> list[Tick]:
    """Returns the ticks that count, from before the restart and after it."""
    return settled(history.hold, history.rules.limits) + settled(history.hold_after_restart, history.rules.limits)


def setbacks_in_hold(history: History) -> list[str]:
    """Says why the hold failed, if it did."""
    if history.breakdown:
        return [history.breakdown]
    limits = history.rules.limits
    during = complaints(history.hold, limits.held_ticks, limits)
    after = complaints(history.hold_after_restart, limits.held_ticks_after_restart, limits)
    return [f"during the hold, {each}" for each in during] or [f"after a restart, {each}" for each in after]
