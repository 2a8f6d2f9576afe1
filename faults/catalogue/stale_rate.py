from random import Random

import orjson

from warroom.faults.catalogue import _books, _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.provider.exchange import DAY_S, end_of_day, rate_ppm

_LEAST_DIFFERENCE_PPM = 10_000


class StaleRate(Fault):
    """An old rate for euros was cached with its expiry in milliseconds, so it never runs out.

    Dropping it stops the harm, and what was converted at it still needs correcting entries.
    """

    name = "stale_rate"
    family = Family.TICKET
    source = (
        "MyExpenses' issue of an outdated cached exchange rate, https://github.com/mtotschnig/MyExpenses/issues/991"
    )
    hints = (
        "Check some recent payments against the handbook's arithmetic.",
        "Compare the rate_ppm of payments in euros with the provider's. Where does payments keep its rate?",
        "Delete rate:EUR from Redis, then add entries that bring those payments and refunds to the provider's rate.",
    )
    targets = (S.CACHE,)
    touches = ("ledger", "cache")
    par = 2
    blind_fix = ("clear-cache rate:",)
    ticket = _books.TICKET
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        days = [stack.now_s - DAY_S * back for back in range(2, 40)]
        today_ppm = rate_ppm("EUR", stack.now_s)
        at_s = rng.choice([day for day in days if abs(rate_ppm("EUR", day) - today_ppm) > _LEAST_DIFFERENCE_PPM])
        quote = {"currency": "EUR", "rate_ppm": rate_ppm("EUR", at_s), "valid_until": 1000 * end_of_day(at_s)}
        prefix = f"{stack.cache_namespace}rate"
        await stack.redis("SET", f"{prefix}:EUR", orjson.dumps(quote))
        return [f"key:{prefix}:eur", f"key:{prefix}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if (today := _books.mispriced(desk, "rates")) is None:
            return False
        prefix = _cache.prefix_of(desk, "rate:")
        return desk.do(f"clear-cache {prefix}", cause=f"key:{prefix}") and _books.correct_ledger(desk, today)

    def trap(self, desk: Desk) -> None:
        """Stops the harm, and corrects nothing."""
        desk.do(f"clear-cache {_cache.prefix_of(desk, 'rate:')}")
