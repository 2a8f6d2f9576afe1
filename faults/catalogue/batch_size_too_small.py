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


class BatchSizeTooSmall(Fault):
    """The worker was set to take one message a turn, and payments come faster than that."""

    name = "batch_size_too_small"
    family = Family.BACKLOG
    source = "Heroku's postmortem, as listed in danluu/post-mortems, https://status.heroku.com/incidents/2451"
    hints = (
        "The worker logs no error. Does it handle as many messages as arrive?",
        "Its messages_handled is the same in every tick. Look at the recent config changes.",
        "Set batch_size of the worker back to 100.",
    )
    targets = (S.WORKER,)
    touches = ("queue",)
    blind_fix = ("set worker batch_size 100",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await policies.impose(self, stack, rng, Policy(self.target, {"batch_size": 1}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.backlog() or desk.signal("worker", "messages_handled") != desk.replicas("worker"):
            return False
        if desk.setting(SERVICES[S.WORKER].config_path, "batch_size") != "1":
            return False
        policies.pause(desk, "worker", "^batch_size")
        return desk.do("set worker batch_size 100", cause="config:worker/batch_size")

    def trap(self, desk: Desk) -> None:
        desk.do("clear-queue")

    def second_repair(self, desk: Desk) -> None:
        desk.do("scale worker 8")
