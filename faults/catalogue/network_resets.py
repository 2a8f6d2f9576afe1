from random import Random

from warroom.faults.catalogue import _instances, _network
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class NetworkResets(Fault):
    """The link to one instance drops each connection as the answer comes back. The work is done, and nobody hears."""

    name = "network_resets"
    family = Family.UPSTREAM_ERRORS
    source = "Slack's postmortem, as listed in danluu/post-mortems, https://slack.engineering/slacks-outage-on-january-4th-2021/"
    hints = (
        "The gateway loses connections. To every instance?",
        "One instance of {target} logs successes that the gateway never gets. Suspect the way back.",
        "Set the weight of that instance to 0.",
    )
    targets = (S.AUTH, S.PAYMENTS)
    touches = ("instances:{target}", "process:{target}")
    blind_fix = ("weight {target} 1 0",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await _network.impair_one(stack, self.target, rng, "drop-answers")

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        suspect = _network.lone_suspect(desk, r"lost the connection to (\w+-\d)")
        return suspect is not None and _instances.drain(desk, suspect)

    def trap(self, desk: Desk) -> None:
        desk.do(f"restart {self.target}")
