from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.gateway.admission import SLOTS_PER_MINUTE


class RetryStorm(Fault):
    """The gateway was set to retry every refusal, many times and with no back-off.

    One mistyped password now uses up an instance's slots, and the overload keeps itself going.
    """

    name = "retry_storm"
    family = Family.SHED
    source = "Amazon's postmortem, as listed in danluu/post-mortems, https://aws.amazon.com/message/5467D2/"
    hints = (
        "The gateway sheds load. Are there really more customers than usual?",
        "Compare the gateway's requests with its upstream_retries.",
        "Give the gateway's retries a back-off again: retry_backoff_s.",
    )
    targets = (S.GATEWAY,)
    touches = ("retries",)
    blind_fix = ("set gateway retry_backoff_s 60",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        settings = {"retries": rng.randint(SLOTS_PER_MINUTE + 2, 40), "retry_backoff_s": 0, "retry_from_status": 400}
        return await policies.impose(self, stack, rng, Policy(S.GATEWAY, settings))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("HighErrorRate", "gateway") or "shedding load" not in desk.errors("gateway"):
            return False
        # In a minute that the last one's retries have used up, nothing gets far enough to be retried.
        few_requests = desk.signal("gateway", "requests") < SLOTS_PER_MINUTE * desk.replicas("gateway")
        swamped = few_requests and desk.signal("gateway", "slots_used_percent") >= 100
        if desk.signal("gateway", "upstream_retries") < 10 and not swamped:
            return False
        if desk.setting(SERVICES[S.GATEWAY].config_path, "retry_backoff_s") != "0":
            return False
        policies.pause(desk, "gateway", "retry_backoff_s")
        return desk.do("set gateway retry_backoff_s 60", cause="config:gateway/retry_backoff_s")

    def trap(self, desk: Desk) -> None:
        desk.do("scale gateway 4")

    def second_repair(self, desk: Desk) -> None:
        desk.do("set gateway retries 0")
