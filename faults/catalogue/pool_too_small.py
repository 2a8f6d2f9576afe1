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


class PoolTooSmall(Fault):
    """The pool of payments was cut to one connection, and a payment needs two at once."""

    name = "pool_too_small"
    family = Family.CONNECTIONS
    source = "The documentation of asyncpg's pool, https://github.com/MagicStack/asyncpg/blob/master/asyncpg/pool.py"
    hints = (
        "Payments runs out of connections. Does the database?",
        "Few connections are in use when the pool refuses. Look at the recent config changes.",
        "Set db_pool_size of payments back to 10.",
    )
    targets = (S.PAYMENTS,)
    touches = ("pool:payments",)
    blind_fix = ("set payments db_pool_size 20",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await policies.impose(self, stack, rng, Policy(self.target, {"db_pool_size": 1}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "PoolExhausted" not in desk.errors("payments"):
            return False
        if desk.setting(SERVICES[S.PAYMENTS].config_path, "db_pool_size") != "1":
            return False
        policies.pause(desk, "payments", "db_pool_size")
        return desk.do("set payments db_pool_size 10", cause="config:payments/db_pool_size")

    def trap(self, desk: Desk) -> None:
        desk.do("restart db")
