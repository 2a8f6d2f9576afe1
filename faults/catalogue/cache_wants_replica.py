from random import Random

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_SETTING = "min-replicas-to-write"


class CacheWantsReplica(Fault):
    """Redis was told to take writes only while replicas follow it, and it has none."""

    name = "cache_wants_replica"
    family = Family.CACHE_FAILS
    source = "NOREPLICAS error, in the Redis documentation, https://redis.io/docs/latest/develop/reference/errors/common/noreplicas/"
    hints = (
        "Redis is up. Read why it refuses writes.",
        "The replicas in that error are Redis's own, not the database's. Read redis.conf.",
        "Set min-replicas-to-write of the cache to 0.",
    )
    targets = (S.CACHE,)
    touches = ("cache", "queue")
    blind_fix = (f"set cache {_SETTING} 0",)
    order = Order.LAST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await policies.impose(self, stack, rng, Policy(S.CACHE, {_SETTING: rng.randint(1, 3)}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not _cache.complaint(desk, "NOREPLICAS") or desk.setting(_cache.PATH, _SETTING) in (None, "0"):
            return False
        policies.pause(desk, "cache", _SETTING)
        return desk.do(f"set cache {_SETTING} 0", cause=f"config:cache/{_SETTING}")

    def trap(self, desk: Desk) -> None:
        desk.do("rebuild-replica")
