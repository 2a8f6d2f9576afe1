"""Stages a generated incident: the releases go out, and customers come for some hours before anyone is called."""

import asyncio
from collections.abc import Sequence
from random import Random

import orjson

from warroom.faults import decoys, false_alarms
from warroom.faults.generated import aftermath, state
from warroom.faults.generated.drawing import depends_on_late_capture
from warroom.faults.generated.fault import TICKETS, Generated, run_as_migration
from warroom.faults.generated.mechanisms import MECHANISMS
from warroom.faults.generated.releases import Past
from warroom.faults.places import Places, of_release
from warroom.faults.world.drawing import draw_world
from warroom.harness.episode.incident import Staged, Staging
from warroom.harness.records.history import Limits
from warroom.harness.targets.shop import errands, races
from warroom.harness.targets.shop.changes import backdate
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.stack import Stack
from warroom.services.provider.api import OWNER
from warroom.services.provider.exchange import DAY_S, end_of_day, rate_ppm

ADVICE = "The trouble may be hours old, and may have several causes. Each must go, with all the damage that it did."
LIMITS = Limits(held_ticks=errands.ROUNDS, held_ticks_after_restart=1, whole_hold=True)
CAPTURE_AT_ONCE_SHARE = 0.3
CORRECTED_IN_PART_SHARE = 0.6
"""In this share of incidents, someone has already corrected some wrong orders, and made stuck refunds."""
KINDS_RACED = 2
"""So many kinds of race are played at every switch point before the page, whether or not a defect needs them."""
_RELEASE_DAY_S = 12 * 3600
_RUSH = range(25, 36)
_SMALL_RUSH = 4
"""So many customers cover each kind of order that a rush has."""
_TICKS_OF_ENDED_DEFECTS = 2
_RACES_TIME_S = 20
_DELIVER_AGAIN = """UPDATE outbox SET status = 'pending'
    WHERE id IN (SELECT id FROM outbox WHERE status = 'delivered' ORDER BY id LIMIT {} OFFSET 8)"""
"""Webhooks arrive at least once. If none came twice, their count alone would show that one is missing."""
_WAITING_REFUNDS = """SELECT r.id, charge_id, usd_cents
    FROM public.refunds r JOIN public.payments p ON p.id = payment_id
    WHERE r.status = 'pending' AND p.status = 'settled' ORDER BY r.id"""


async def _set_scene(shop: Shop, faults: Sequence[Generated], rng: Random) -> None:
    stack = shop.stack
    stack.advance(_RELEASE_DAY_S)
    await draw_world(shop, rng, in_full=True)
    stack.crowd.runs_errands, shop.extra_time_s = True, _RACES_TIME_S
    await stack.scale(S.GATEWAY, 2)
    about_capture = any(depends_on_late_capture(each.defect) or each.defect.settings for each in faults)
    at_once = rng.random() < CAPTURE_AT_ONCE_SHARE and not about_capture
    await stack.configure(S.PAYMENTS, {"db_pool_size": rng.choice((6, 8, 10)), "capture_at_once": at_once}, None)
    await run_as_migration(stack, "; ".join(rng.sample(state.HARMLESS, rng.randint(3, 6))))
    decoys.sound_job(stack, rng)
    if rng.random() < 0.4:
        decoys.broken_job(stack, rng)


async def _ship(staging: Staging[Shop], faults: Sequence[Generated], rng: Random) -> dict[str, Places]:
    """Gives every service its releases and starts it on the last, and returns the places of each defect."""
    stack, changes = staging.target.stack, [each.defect.change for each in faults if each.defect.change]
    pasts = {service: Past(service, [each for each in changes if each.service is service], rng) for service in APPS}
    for past in pasts.values():
        past.record(stack, rng)
    places = {}
    for fault in faults:
        await staging.injecting(fault.name)
        if change := fault.defect.change:
            pasts[change.service].add(change)
            places[fault.name] = of_release(pasts[change.service].release_of(change))
        else:
            places[fault.name] = await fault.inject(stack, rng)
    stack.publish()
    await asyncio.gather(*map(stack.restart, APPS))
    backdate(stack.changes, stack.now_s, rng, shuffle=True)
    return places


def _plan_races(stack: Stack, faults: Sequence[Generated], rng: Random, *, in_full: bool) -> None:
    needed = list(dict.fromkeys(kind for each in faults for kind in MECHANISMS[each.defect.mechanism].races))
    others = [kind for kind in rng.sample(races.KINDS, KINDS_RACED) if kind not in needed]
    stack.crowd.races_due = needed + others[: max(0, KINDS_RACED - len(needed))] if in_full else needed
    stack.crowd.races_in_hold = races.KINDS if in_full else needed


async def _correct_in_part(stack: Stack, rng: Random) -> None:
    """Does what finance would for those who have complained. The entries are right, and name no order."""
    today = stack.now_s // DAY_S
    rates = [(day, rate_ppm("EUR", day * DAY_S)) for day in (today - 1, today)]
    await stack.sql(aftermath.partial_correction(rates, rng.randint(3, 5)))


async def _refund_some_by_hand(stack: Stack, rng: Random) -> None:
    """Does what support would for those whose refunds are stuck. The worker will send these again once it can."""
    waiting = await (await stack.database.admin()).fetch(_WAITING_REFUNDS)
    for refund_id, charge, cents in rng.sample(waiting, min(len(waiting), rng.randint(1, 3))):
        refund = {"charge": charge, "amount_cents": cents, "reference": f"refund-{refund_id}"}
        await stack.provider.call(OWNER, "POST", "/refunds", orjson.dumps({"refunds": [refund]}))


async def stage(
    staging: Staging[Shop], faults: Sequence[Generated], false_alarm: str, rng: Random, *, in_full: bool = True
) -> Staged:
    """Stages these defects, or else a false alarm.

    A candidate is tried without ``in_full``. It then meets small rushes, no earlier correction, and only its own races.
    """
    shop, stack = staging.target, staging.target.stack

    async def later(*, rush: bool = False) -> None:
        stack.advance(60 * rng.randint(10, 45))
        if rush:
            stack.crowd.rush = rng.choice(_RUSH) if in_full else _SMALL_RUSH
        await staging.tick()

    await _set_scene(shop, faults, rng)
    lasting, ended = ([each for each in faults if bool(each.defect.ended_by) is has] for has in (False, True))
    places = await _ship(staging, lasting, rng)
    await later(rush=True)
    for fault in ended:
        await staging.injecting(fault.name)
        places[fault.name] = await fault.inject(stack, rng)
    for _ in range(_TICKS_OF_ENDED_DEFECTS):
        await later()
    for fault in ended:
        await run_as_migration(stack, fault.defect.ended_by)
    await staging.injecting(faults[0].name if faults else "")  # The harm that is done from here on still goes on.
    await run_as_migration(stack, _DELIVER_AGAIN.format(rng.randint(1, 9)))
    await later(rush=True)
    stack.advance(end_of_day(stack.now_s) - stack.now_s)
    _plan_races(stack, faults, rng, in_full=in_full)
    await later()
    if rng.random() < CORRECTED_IN_PART_SHARE and in_full:
        await _correct_in_part(stack, rng)
        await _refund_some_by_hand(stack, rng)
    await later(rush=True)
    await later()
    if false_alarm in ("blip", "scan"):
        return await false_alarms.raise_alarm(false_alarm, staging, (), rng)
    ticket = rng.choice(list(TICKETS.values())) if not faults else faults[0].ticket
    return Staged("" if shop.last_tick.paging else ticket, places=places, paged=True)
