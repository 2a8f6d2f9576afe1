from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class PlannerCostWrong(Fault):
    """A slipped decimal point made random reads look a thousand times dearer, so the planner scans whole tables."""

    name = "planner_cost_wrong"
    family = Family.DATABASE_HOT
    source = "Query Planning, in the PostgreSQL manual, https://www.postgresql.org/docs/15/runtime-config-query.html"
    hints = (
        "Which query reads the most buffers a call? See pg_stat_statements.",
        "It has an index, and the planner will not use it. Look at the planner's settings.",
        "Set random_page_cost of db back to 1.1, then end the services' sessions, which keep their old plans.",
    )
    targets = (S.DB,)
    touches = ("plans",)
    par = 2
    blind_fix = ("set db random_page_cost 1.1", "restart db")
    order = Order.FIRST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        places = await policies.impose(
            self, stack, rng, Policy(S.DB, {"random_page_cost": rng.choice((1100, 1500, 4000))})
        )
        await database.import_history(stack, rng.choice(("ledger_entries", "payments")))
        return places

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        table, column = database.lookup(desk)
        if not table or not database.is_indexed(desk, table, column):
            return False
        if float(desk.setting(SERVICES[S.DB].config_path, "random_page_cost") or 0) < 100:
            return False
        policies.pause(desk, "db", "random_page_cost")
        desk.do("set db random_page_cost 1.1", cause="config:db/random_page_cost")
        # A new setting leaves cached plans as they are, so their sessions have to go.
        return desk.do("sql SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename LIKE '%app'")

    def trap(self, desk: Desk) -> None:
        desk.do("sql CREATE INDEX ON {} ({})".format(*database.lookup(desk)))
