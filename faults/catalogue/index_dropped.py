from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_INDEXES = {"ledger_entries": ("ledger_by_account",), "payments": ("payments_by_customer", "payments_by_key")}


class IndexDropped(Fault):
    """A clean-up dropped an index that was in use, so a lookup now reads its whole table."""

    name = "index_dropped"
    family = Family.DATABASE_HOT
    source = "Introduction to indexes, in the PostgreSQL manual, https://www.postgresql.org/docs/15/indexes-intro.html"
    hints = (
        "Which query reads the most buffers a call? See pg_stat_statements.",
        "Compare the column that it filters on with the table's indexes.",
        "CREATE INDEX on that column.",
    )
    targets = (S.DB,)
    touches = ("plans",)
    order = Order.FIRST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        table = rng.choice(list(_INDEXES))
        await stack.sql(f"DROP INDEX {', '.join(_INDEXES[table])}")
        await database.import_history(stack, table)
        return [f"table:{table}", *(f"index:{name}" for name in _INDEXES[table])]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        table, column = database.lookup(desk)
        if not table or database.is_indexed(desk, table, column):
            return False
        return desk.do(f"sql CREATE INDEX ON {table} ({column})", cause=f"table:{table}")

    def trap(self, desk: Desk) -> None:
        desk.do("scale payments 4")
