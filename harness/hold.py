"""The hold: once the responder is done, the stack must keep serving, and keep serving after a restart."""

import asyncio
from collections import Counter

from warroom.harness.history import History, Tick
from warroom.harness.jobs import LONGEST_PERIOD_S
from warroom.harness.stack import Stack
from warroom.harness.ticker import COUNTED, Ticker
from warroom.services.layout import APPS, ServiceName

SETTLING_TICKS = 3
HELD_TICKS = 6
HELD_TICKS_AFTER_RESTART = 2


def settled(ticks: list[Tick]) -> list[Tick]:
    """The ticks that count: all but the few bad ones at the start."""
    first_clean = next((index for index, tick in enumerate(ticks) if tick.clean), len(ticks))
    return ticks[min(first_clean, SETTLING_TICKS) :]


def complaints(ticks: list[Tick], needed: int) -> list[str]:
    """Why these ticks do not show a stack that holds. Empty if they do."""
    ticks = settled(ticks)
    requests = [request for tick in ticks for request in tick.requests]
    found = []
    if failed := Counter(request.journey for request in requests if request.outcome != "ok"):
        found.append(f"{failed.total()} of {len(requests)} requests failed or got a wrong answer ({', '.join(failed)})")
    if paging := sorted({alert for tick in ticks for alert in tick.paging}):
        found.append(f"{', '.join(paging)} still paged")
    for name, first in ticks[0].resources.items() if ticks else ():
        last = ticks[-1].resources.get(name, first)
        if last - first > COUNTED.get(name.partition(".")[2], 0):
            found.append(f"{name} climbed from {first:g} to {last:g}")
    if not found and len(ticks) < needed:
        found.append(f"only {len(ticks)} of {needed} ticks were played")
    return found


async def _watch(ticker: Ticker, ticks: list[Tick], needed: int, hopeless_share: float) -> None:
    """Stops early only when no later tick could change the grade."""
    ticker.record = ticks
    while len(held := settled(ticks)) < needed:
        if held and not held[-1].clean and held[-1].failure_share >= hopeless_share:
            return
        await ticker.tick()


async def _restart(stack: Stack) -> None:
    """Restarts the Python services, and each server that would not start from the files that it last started from."""
    servers = [service for service in ServiceName if service not in APPS and stack.edited_since_start(service)]
    if ServiceName.DB in servers and ServiceName.REPLICA not in servers:  # It must still fit its primary's settings.
        servers.append(ServiceName.REPLICA)
    for server in servers:
        await stack.restart(server)
    await asyncio.gather(*map(stack.restart, APPS))


async def hold(ticker: Ticker, history: History) -> None:
    stack, share_at_reset = ticker.stack, history.before[-1].failure_share
    stack.advance(LONGEST_PERIOD_S)
    await _watch(ticker, history.hold, HELD_TICKS, share_at_reset)
    if not complaints(history.hold, HELD_TICKS):
        await _restart(stack)
        await _watch(ticker, history.hold_after_restart, HELD_TICKS_AFTER_RESTART, share_at_reset)
