import math
from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.gateway.admission import SLOTS_PER_MINUTE

HEADROOM = 4


class TrafficSurge(Fault):
    """Many more customers come than the gateway has slots for. They are real, and they stay."""

    name = "traffic_surge"
    family = Family.SHED
    source = "Allegro's postmortem, as listed in danluu/post-mortems, https://allegro.tech/2018/08/postmortem-why-allegro-went-down.html"
    hints = (
        "Compare the requests at the edge with those of earlier ticks.",
        "The extra requests come from many customers, none of them over a limit.",
        "Scale the gateway until its slots, 24 an instance, cover the requests.",
    )
    targets = (S.GATEWAY,)
    touches = ("load",)
    blind_fix = ("scale gateway 4",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        stack.crowd.extra_visitors = rng.randint(8, 20)
        return ["traffic"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        requests = desk.signal("gateway", "requests")
        if requests <= SLOTS_PER_MINUTE * desk.replicas("gateway") or "shedding load" not in desk.errors("gateway"):
            return False
        if desk.signal("gateway", "rejections") > SLOTS_PER_MINUTE:  # Customers are not turned away by the dozen.
            return False
        return desk.do(f"scale gateway {min(8, math.ceil((requests + HEADROOM) / SLOTS_PER_MINUTE))}", cause="traffic")

    def trap(self, desk: Desk) -> None:
        desk.do("restart gateway")
