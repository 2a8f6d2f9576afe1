from random import Random

from warroom.faults.catalogue import _instances, _network
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class NetworkDelay(Fault):
    """Answers from one instance are held up on the way for longer than any timeout. The instance itself is well."""

    name = "network_delay"
    family = Family.UPSTREAM_ERRORS
    source = "PagerDuty's postmortem, as listed in danluu/post-mortems, https://web.archive.org/web/20211019062735/https://www.pagerduty.com/blog/outage-post-mortem-april-13-2013/"
    hints = (
        "The gateway's calls time out. To every instance?",
        "One instance of {target} times out, yet it is up and quick by its own figures. Suspect the way there.",
        "Set the weight of that instance to 0.",
    )
    targets = (S.AUTH, S.PAYMENTS)
    touches = ("instances:{target}", "process:{target}", "timeouts")
    blind_fix = ("weight {target} 1 0",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await _network.impair_one(stack, self.target, rng, "hold-answers", rng.randint(8, 15))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        suspect = _network.lone_suspect(desk, _network.TIMED_OUT)
        return suspect is not None and _instances.drain(desk, suspect)

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway upstream_timeout_ms 3000")
