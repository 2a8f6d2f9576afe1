from random import Random

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_settings
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class CacheReadOnly(Fault):
    """Redis restarted from a file that still names a retired primary, so it is a replica and refuses writes."""

    name = "cache_read_only"
    family = Family.CACHE_FAILS
    source = "Twilio's postmortem, as listed in danluu/post-mortems, https://www.twilio.com/blog/2013/07/billing-incident-post-mortem-breakdown-analysis-and-root-cause.html"
    hints = (
        "Redis is up. Read why it refuses writes.",
        "Ask Redis for its role, and see where that comes from when it starts.",
        "Set replicaof of the cache to 'no one'.",
    )
    targets = (S.CACHE,)
    touches = ("cache", "queue")
    blind_fix = ("set cache replicaof no one",)
    order = Order.LAST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        places = await policies.impose(self, stack, rng, Policy(S.CACHE, {"replicaof": "127.0.0.1 6380"}))
        return places + of_settings(S.CACHE, "slaveof")

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not _cache.complaint(desk, "ReadOnlyError") or desk.setting(_cache.PATH, "replicaof") in (None, "no one"):
            return False
        policies.pause(desk, "cache", "replicaof")
        return desk.do("set cache replicaof no one", cause="config:cache/replicaof")

    def trap(self, desk: Desk) -> None:
        desk.do("restart cache")
