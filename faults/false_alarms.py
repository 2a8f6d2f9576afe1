"""Why someone is called to a stack with nothing to repair. Each alarm is real, and a look or a probe disproves it."""

from collections.abc import Sequence
from random import Random

from warroom.faults import decoys
from warroom.harness.episode.incident import Staged, Staging
from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.shop import Shop

KINDS = {"ticket": 0.35, "warning": 0.15, "blip": 0.25, "scan": 0.25}
"""Each kind of false alarm is mapped to its share. The last two page."""
_NEEDS_A_HEADER = {S.AUTH: "/verify", S.PAYMENTS: "/balance"}
"""These routes throw on a request that lacks a header which the gateway always sends."""


def draw_kind(rng: Random) -> str:
    return rng.choices(list(KINDS), list(KINDS.values()))[0]


async def raise_alarm(kind: str, staging: Staging[Shop], tickets: Sequence[str], rng: Random) -> Staged:
    """Raises a false alarm. A ticket is one that a real fault could have brought."""
    match kind:
        case "ticket":
            salt = rng.random()  # Each ticket draws its own turn, so that a new one displaces few.
            return Staged(min(tickets, key=lambda ticket: Random(f"{salt} {ticket}").random()))
        case "warning":
            staging.target.stack.crowd.bots.clear()  # Two scanners could crowd a customer out.
            decoys.scanner(staging.target.stack, rng)
        case "blip":
            await _blip(staging, rng)
            return Staged(paged=True)
        case "scan":
            _scan(staging.target, rng)
    return Staged()


async def _blip(staging: Staging[Shop], rng: Random) -> None:
    """Takes a service down for one tick. It pages just as a crash does, and is back before the first step."""
    stack, service = staging.target.stack, rng.choice((S.GATEWAY, S.AUTH, S.PAYMENTS, S.CACHE))
    await stack.stop(service)
    await staging.tick()
    await stack.start(service)
    stack.changes.append(Change(stack.now_s, "operation", service, "Host maintenance: rebooted, and back up"))


def _scan(shop: Shop, rng: Random) -> None:
    """Has an outside scanner call a service's own port. Its errors page for good, and no customer is among them."""
    stack, (service, path) = shop.stack, rng.choice(list(_NEEDS_A_HEADER.items()))
    stack.crowd.bots.append(Bot("", path, rng.randint(2, 6), service.declared.port))
    summary = "Security review: the auditors scan its internal port all day"
    stack.changes.append(Change(stack.now_s, "operation", service, summary))
    shop.false_pages.add(f"HighErrorRate:{service}")
