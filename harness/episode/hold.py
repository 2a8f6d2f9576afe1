"""Plays the hold: once the responder is done, the target must keep serving, and keep serving after a restart."""

from collections.abc import AsyncIterator

from warroom.harness.grading.hold import complaints, settled
from warroom.harness.records.history import Limits, Tick
from warroom.harness.target import Target


async def hold(target: Target, limits: Limits, share_at_page: float) -> AsyncIterator[tuple[Tick, bool]]:
    """Yields each tick, and whether it came after the restart. It stops once no tick could change the grade."""

    def goes_on(ticks: list[Tick], needed: int) -> bool:
        held = settled(ticks, limits)
        hopeless = held and not held[-1].clean and held[-1].failure_share >= share_at_page
        return len(held) < needed and (limits.whole_hold or not hopeless)

    await target.prepare_hold()
    before: list[Tick] = []
    while goes_on(before, limits.held_ticks):
        before.append(await target.tick())
        yield before[-1], False
    if complaints(before, limits.held_ticks, limits):
        return
    await target.restart()
    after: list[Tick] = []
    while goes_on(after, limits.held_ticks_after_restart):
        after.append(await target.tick())
        yield after[-1], True
