"""Makes a new stack the one that its seed means, before anything is broken."""

from collections import defaultdict
from random import Random

from warroom.faults import past
from warroom.faults.world import credentials, policies, tuning
from warroom.harness.targets.shop.customers import Mix
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.stack import Stack

MOST_REQUESTS = 20
"""With a scanner's three and a retry, a tick's requests still fit in one gateway's slots."""
SECOND_INSTANCE_SHARE = 0.25
_NAMESPACES = ("shop", "prod", "live", "main", "pay", "core", "blue", "green")


def draw_mix(rng: Random) -> Mix:
    def sometimes() -> int:
        return int(rng.random() < 0.35)

    while True:
        mix = Mix(
            typists=1 + sometimes(),
            more_payers=sometimes(),
            browsers=sometimes(),
            balances=rng.randint(2, 3),  # With the regular alone, nobody would meet the others' cached balances.
            receipts=rng.randint(1, 3),
            histories=rng.randint(1, 2),
            lost_receipts=sometimes(),
            expired_tokens=sometimes(),
        )
        if mix.requests <= MOST_REQUESTS:
            return mix


async def _move_cache(stack: Stack, rng: Random) -> None:
    kinds = (b"session:", b"balance:", b"rate:")
    if cached := [key for key in await stack.redis("KEYS", "*") if key.startswith(kinds)]:
        await stack.redis("DEL", *cached)
    stack.cache_namespace = f"{rng.choice(_NAMESPACES)}{rng.randint(1, 99)}:"
    stack.publish()


async def draw_world(shop: Shop, rng: Random, *, in_full: bool) -> None:
    """Draws the secrets, the pids, the versions, the customers and a few recent changes of settings.

    ``in_full`` also draws the settings, the instance counts, the cache's namespace, the policies and the traffic.
    """
    stack = shop.stack
    stack.processes.renumber(rng)
    past.give_versions(stack, rng)
    recent = rng.sample(tuning.KNOBS, rng.randint(3, 10) if in_full else rng.randint(1, 3))
    values = tuning.draw_values(recent, rng) if in_full else {}
    settings = defaultdict(dict, await credentials.issue_all(stack, rng))
    for knob, value in values.items():
        settings[knob.service][knob.key] = value
    for service, each in settings.items():
        if stack.config_with(service, each) != stack.config(service):
            await stack.configure(service, each, None)
    await stack.database.await_replica()  # Payments logs in there too.
    tuning.record_changes(stack, recent, rng)
    if in_full:
        if rng.random() < credentials.LOGGED_SHARE:
            credentials.log_db_rotation(stack, rng.choice(credentials.STORE_CLIENTS))
        if rng.random() < credentials.LOGGED_SHARE:
            credentials.log_cache_rotation(stack, tuning.config_note(rng))
        await _move_cache(stack, rng)
        policies.add_harmless(stack, values, rng)
        stack.crowd.mix = draw_mix(rng)
        for service in (S.AUTH, S.PAYMENTS):
            if rng.random() < SECOND_INSTANCE_SHARE:
                await stack.scale(service, 2)
    await shop.customers.settle_in(rng)
    await shop.traffic.disregard_requests_since_last_tick()  # Its logins would tell how many ticks the staging took.
