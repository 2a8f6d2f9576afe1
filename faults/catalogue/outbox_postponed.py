from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.provider.exchange import DAY_S, end_of_day

_NEVER_TRIED = "WHERE status = 'pending' AND attempts = 0 AND next_try_at > created_at"
_RESTORE_DEFAULT = "sql ALTER TABLE outbox ALTER next_try_at SET DEFAULT 0"


class OutboxPostponed(Fault):
    """To hold webhooks back during a migration, new rows of the outbox were made due in the far future.

    Nothing fails, so nothing is logged. The default has to go back, and the rows that got it have to be released.
    """

    name = "outbox_postponed"
    family = Family.OVERDUE
    source = "Transactional outbox, in arc42's quality model, https://quality.arc42.org/approaches/transactional-outbox"
    hints = (
        "The worker does not complain. Does it try at all?",
        "Look at next_try_at of the pending rows of the outbox, and at where that value comes from.",
        "Set the column's default back to 0, then set it to 0 in the pending rows.",
    )
    targets = (S.DB,)
    touches = ("outbox",)
    par = 2
    blind_fix = ("sql UPDATE outbox SET next_try_at = 0",)
    order = Order.FIRST
    needs_traffic = True
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        due_s = end_of_day(stack.now_s) + DAY_S * rng.randint(7, 400)
        postponement = f"ALTER TABLE outbox ALTER next_try_at SET DEFAULT {due_s}"
        return ["table:outbox", *await policies.impose(self, stack, rng, Policy(S.DB, sql=postponement))]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("WebhooksOverdue") or not desk.rows(f"sql SELECT id FROM outbox {_NEVER_TRIED} LIMIT 1"):
            return False
        policies.pause(desk, "db", "next_try_at")
        desk.do(_RESTORE_DEFAULT, cause="table:outbox")
        return desk.do(f"sql UPDATE outbox SET next_try_at = 0 {_NEVER_TRIED}")

    def trap(self, desk: Desk) -> None:
        desk.do(_RESTORE_DEFAULT)
