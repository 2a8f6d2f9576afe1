from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.settings import POSTGRES
from warroom.harness.targets.shop.stack import Stack

_MISTAKES = {
    "work_mem": ("4mb", "2M", "8Mb"),
    "random_page_cost": ("1,5", "2,0"),
    "default_transaction_read_only": ("disabled", "never"),
    "recovery_min_apply_delay": ("0sec", "none"),
}


class PrimaryConfigInvalid(Fault):
    """A value that Postgres cannot read was saved in the primary's config, and at its next restart it stayed down."""

    name = "primary_config_invalid"
    family = Family.WRITES_FAIL
    source = "Setting Parameters, in the PostgreSQL manual, https://www.postgresql.org/docs/15/config-setting.html"
    hints = (
        "The primary is down. What did it say when it last tried to start?",
        "Its log names a setting, and a value that Postgres cannot read.",
        "Give that setting a legal value, then restart db.",
    )
    targets = (S.DB,)
    touches = ("primary", "plans")
    par = 2
    order = Order.LAST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        key, values = rng.choice(list(_MISTAKES.items()))
        await stack.stop(S.DB)
        places = await policies.impose(self, stack, rng, Policy(S.DB, {key: rng.choice(values)}))
        await stack.start(S.DB)
        return places

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        key = desk.find(r'parameter "(\w+)"', database.log_tail(desk))
        if key not in _MISTAKES:
            return False
        policies.pause(desk, "db", f"^{key}")
        default = POSTGRES.values(POSTGRES.default)[key]
        return desk.do(f"set db {key} {default}", cause=f"config:db/{key}") and desk.do("restart db")

    def trap(self, desk: Desk) -> None:
        desk.do("restart db")
