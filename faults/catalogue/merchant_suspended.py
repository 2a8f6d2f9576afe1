from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.db.template import MERCHANTS

_MOST_FAILING = 0.2
"""A merchant gets two orders a tick at most, so a larger share of failures has another cause."""


class MerchantSuspended(Fault):
    """A clean-up of dormant merchants suspended one that is in good standing, so payments to it are refused."""

    name = "merchant_suspended"
    family = Family.PAYMENTS_FAIL
    source = "Updating Data, in the PostgreSQL manual, https://www.postgresql.org/docs/8.0/static/dml-update.html"
    hints = (
        "Few requests fail, and no service has an error. What do the refused ones have in common?",
        "Compare the merchants table with the handbook.",
        "Set active back to true for the merchant that payments names.",
    )
    targets = (S.PAYMENTS,)
    touches = ("provider", "ledger")
    blind_fix = ("sql UPDATE merchants SET active = true",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        suspension = f"UPDATE merchants SET active = false WHERE id = {rng.choice(list(MERCHANTS))}"
        return ["table:merchants", *await policies.impose(self, stack, rng, Policy(S.DB, sql=suspension))]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if desk.alerting("HighErrorRate", "gateway") or not 0 < desk.signal("edge", "error_rate") < _MOST_FAILING:
            return False
        merchant = desk.find(r"merchant (\d+) takes no payments", desk.look("logs payments warning"))
        if merchant is None:
            return False
        policies.pause(desk, "db", f"merchants .* id = {merchant}")
        repair = f"sql UPDATE merchants SET active = true WHERE id = {merchant}"
        return desk.do(repair, cause="table:merchants")

    def trap(self, desk: Desk) -> None:
        desk.do("rollback payments")
