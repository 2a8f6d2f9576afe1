from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class CacheDown(Fault):
    """Redis was killed. Sessions, cached balances and the queue are out of reach until it is started again."""

    name = "cache_down"
    family = Family.CACHE_FAILS
    source = (
        "Discord's postmortem, as listed in danluu/post-mortems, https://status.discordapp.com/incidents/qk9cdgnqnhcn"
    )
    hints = (
        "Several services fail at once. What do they all depend on?",
        "See whether Redis has a process, and what its log said last.",
        "Restart the cache; its append-only file keeps the queue.",
    )
    targets = (S.CACHE,)
    touches = ("cache",)
    restart_cures = True
    blind_fix = ("restart cache",)
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.stop(S.CACHE)
        return [*of_instance(stack.instances[S.CACHE][0]), "process:redis-server"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ServiceDown", "cache") or "FATAL" in desk.look("logs cache"):
            return False
        # The look took a tick, in which a server that was only rebooting has come back.
        return desk.alerting("ServiceDown", "cache") and desk.do("restart cache", cause="instance:cache")

    def trap(self, desk: Desk) -> None:
        desk.do("scale gateway 4")
