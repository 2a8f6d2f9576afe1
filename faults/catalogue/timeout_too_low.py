from random import Random

from warroom.faults.catalogue import _network
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.records.topology import MAX_REPLICAS
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.stack import Stack

_HANDSHAKE_S = 0.4


class TimeoutTooLow(Fault):
    """The gateway's timeout was fitted to warm connections, and a new connection to auth takes longer than that.

    Each timeout closes its connection, so none ever gets warm.
    """

    name = "timeout_too_low"
    family = Family.UPSTREAM_ERRORS
    source = "PostHog's postmortem of its feature flags outage of 29 September 2025, https://github.com/PostHog/post-mortems/blob/main/2025-09-29-flags-is-down.md"
    hints = (
        "The gateway gives up on auth, which is up. How long does it wait?",
        "Look at the gateway's recent config changes.",
        "Set upstream_timeout_ms of the gateway back to 2000.",
    )
    targets = (S.GATEWAY,)
    touches = ("timeouts", "instances:auth")
    blind_fix = ("set gateway upstream_timeout_ms 3000",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        every_instance = [Instance(S.AUTH, number) for number in range(1, MAX_REPLICAS + 1)]
        await _network.impair(stack, every_instance, "slow-handshake", _HANDSHAKE_S)
        return await policies.impose(
            self, stack, rng, Policy(S.GATEWAY, {"upstream_timeout_ms": rng.choice((100, 150, 200))})
        )

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("HighErrorRate", "gateway") or not desk.find(_network.TIMED_OUT, desk.errors("gateway")):
            return False
        if int(desk.setting(SERVICES[S.GATEWAY].config_path, "upstream_timeout_ms") or 2000) >= 1000:
            return False
        policies.pause(desk, "gateway", "upstream_timeout_ms")
        return desk.do("set gateway upstream_timeout_ms 2000", cause="config:gateway/upstream_timeout_ms")

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway retries 5")
