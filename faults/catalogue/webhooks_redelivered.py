from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class WebhooksRedelivered(Fault):
    """The worker lost its right to update the outbox, so it delivers the oldest webhook at each turn, and no other."""

    name = "webhooks_redelivered"
    family = Family.OVERDUE
    source = (
        "Reduce duplicates in outbox pattern, https://softwareengineering.stackexchange.com/questions/393691/"
        "reduce-duplicates-in-outbox-pattern-in-event-driven-systems"
    )
    hints = (
        "Look at the provider's newest deliveries.",
        "What does the worker fail to do after a delivery?",
        "Grant UPDATE on outbox to worker_app.",
    )
    targets = (S.WORKER,)
    touches = ("outbox", "grants")
    order = Order.FIRST
    needs_traffic = True
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        job = await policies.impose(self, stack, rng, Policy(S.DB, sql="REVOKE UPDATE ON outbox FROM worker_app"))
        return ["role:worker_app", "table:outbox", *job]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("WebhooksOverdue") or desk.alerting("ServiceDown", "db"):
            return False
        if "permission denied for table outbox" not in desk.errors("worker"):
            return False
        policies.pause(desk, "db", "UPDATE ON outbox")
        return desk.do("sql GRANT UPDATE ON outbox TO worker_app", cause="table:outbox")

    def trap(self, desk: Desk) -> None:
        desk.do("sql GRANT ALL ON outbox TO worker_app")
