from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import PAYOUT_PERIOD_S


class PayoutCapped(Fault):
    """A new limit on payouts was written in dollars against a column of cents, so no merchant's hour can be closed."""

    name = "payout_capped"
    family = Family.OVERDUE
    source = "Constraints, in the PostgreSQL manual, https://www.postgresql.org/docs/15/ddl-constraints.html"
    hints = (
        "Read why the worker cannot close the merchants' hour.",
        "Look at the constraint's definition. In what unit is its column?",
        "Drop the constraint that the error names, or add it again in cents.",
    )
    targets = (S.DB,)
    touches = ("ledger", "queue", "provider")
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        constraint = f"{rng.choice(('payout_limit', 'review_threshold', 'risk_ceiling'))}_{rng.randint(100, 999)}"
        limit = rng.choice((200, 250, 300))
        await stack.sql(f"ALTER TABLE payouts ADD CONSTRAINT {constraint} CHECK (amount_cents <= {limit}) NOT VALID")
        stack.advance(PAYOUT_PERIOD_S)
        return [f"constraint:{constraint}", f"constraint:payouts.{constraint}", "table:payouts"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("PayoutsOverdue") or desk.alerting("ServiceDown", "db"):
            return False
        constraint = desk.find(r'"payouts" violates check constraint "(\w+)"', desk.errors("worker"))
        repair = f"sql ALTER TABLE payouts DROP CONSTRAINT {constraint}"
        return constraint is not None and desk.do(repair, cause=f"constraint:{constraint}")

    def trap(self, desk: Desk) -> None:
        desk.do("rollback worker")
