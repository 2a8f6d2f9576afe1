import re
from random import Random

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_PREFIXES = ("seen", "visited", "cohort", "funnel", "active", "experiment", "reach")
_SERVICES_OWN = r"\b(session|balance|job|queue|rate):"
_BITMAPS = 30
_BITMAP_BITS = 8_000_000


class CacheFull(Fault):
    """Bitmaps from an analytics backfill fill Redis, which may not evict, so every write is refused.

    Redis also holds payments that wait to be settled, and a flush loses them.
    """

    name = "cache_full"
    family = Family.CACHE_FAILS
    source = "OOM error, in the Redis documentation, https://redis.io/docs/latest/develop/reference/errors/common/oom/"
    hints = (
        "Redis is up. Read why it refuses writes.",
        "List its keys. Which of them take the room, and which cannot be rebuilt?",
        "Clear only the prefix of the large keys.",
    )
    targets = (S.CACHE,)
    touches = ("cache", "queue")
    blind_fix = ("clear-cache",)

    async def set_scene(self, stack: Stack, rng: Random) -> None:
        await _cache.defer_settlements(stack)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        prefix = f"{rng.choice(_PREFIXES)}_v{rng.randint(2, 9)}"
        # Well past the limit: just over it, a freed buffer would let some writes through.
        _, limit = await stack.redis("CONFIG", "GET", "maxmemory")
        await stack.redis("CONFIG", "SET", "maxmemory", 0)
        for day in range(1, _BITMAPS + 1):
            await stack.redis("SETBIT", f"{prefix}:day{day}", _BITMAP_BITS + rng.randrange(100_000), 1)
        await stack.redis("CONFIG", "SET", "maxmemory", limit)
        return [f"key:{prefix}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("CacheMemory") or not _cache.complaint(desk, "OutOfMemoryError"):
            return False
        keys = sorted(key for key in desk.look("redis KEYS *").splitlines() if ":" in key)
        samples = {key.partition(":")[0]: key for key in keys if not re.search(_SERVICES_OWN, key)}
        for prefix in samples:
            size = desk.look(f"redis STRLEN {samples[prefix]}")
            if size.isdigit() and int(size) > 100_000:
                return desk.do(f"clear-cache {prefix}:", cause=f"key:{prefix}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("clear-cache")
