from random import Random

from warroom.faults.catalogue import _instances, _network
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class NetworkPartition(Fault):
    """The network rejects every connection from the gateway to one instance, which is up and well."""

    name = "network_partition"
    family = Family.UPSTREAM_ERRORS
    source = "Datadog's postmortem, as listed in danluu/post-mortems, https://www.datadoghq.com/blog/2023-03-08-multiregion-infrastructure-connectivity-issue/"
    hints = (
        "The gateway cannot connect. Is anything down?",
        "One instance of {target} is up and gets no requests. A restart does not mend the way there.",
        "Set the weight of that instance to 0.",
    )
    targets = (S.AUTH, S.PAYMENTS)
    touches = ("instances:{target}", "process:{target}")
    blind_fix = ("weight {target} 1 0",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await _network.impair_one(stack, self.target, rng, "refuse")

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        suspect = _network.lone_suspect(desk, r"cannot connect to (\w+-\d)")
        return suspect is not None and _instances.drain(desk, suspect)

    def trap(self, desk: Desk) -> None:
        replicas = desk.replicas(self.target)
        desk.do(f"scale {self.target} 0")
        desk.do(f"scale {self.target} {replicas}")
