from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_DROPS = {
    "ledger_entries": "DROP INDEX ledger_by_account",
    "payments": "DROP INDEX payments_by_customer, payments_by_key",
}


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

    async def inject(self, stack: Stack, rng: Random) -> None:
        table = rng.choice(list(_DROPS))
        await stack.sql(_DROPS[table])
        await database.import_history(stack, table)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        table, column = database.lookup(desk)
        if not table or database.is_indexed(desk, table, column):
            return False
        return desk.do(f"sql CREATE INDEX ON {table} ({column})")

    def trap(self, desk: Desk) -> None:
        desk.do("scale payments 4")
