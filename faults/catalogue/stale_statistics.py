from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_RESTORE = """
SELECT pg_clear_attribute_stats('public', '{table}', '{column}', false),
    pg_restore_attribute_stats('schemaname', 'public', 'relname', '{table}', 'attname', '{column}',
        'inherited', false, 'null_frac', 0::real, 'n_distinct', 1::real)
FROM pg_restore_relation_stats('schemaname', 'public', 'relname', '{table}',
    'relpages', {pages}, 'reltuples', {rows}::real, 'relallvisible', 0)
"""
_FILTERED_ON = {"ledger_entries": ("account_id",), "payments": ("customer_id", "idempotency_key")}


class StaleStatistics(Fault):
    """A table's statistics were restored from a rehearsal that had one account.

    The planner now expects every lookup to match every row, and passes the index by.
    """

    name = "stale_statistics"
    family = Family.DATABASE_HOT
    source = (
        "Postgres Query Plan Flips, an account of Clerk's outage, "
        "https://www.pgconsole.com/blog/postgres-query-plan-flips"
    )
    hints = (
        "Which query reads the most buffers a call? See pg_stat_statements.",
        "EXPLAIN ANALYZE it, and compare the rows that the planner expects with those it gets.",
        "ANALYZE the table.",
    )
    targets = (S.DB,)
    touches = ("plans",)
    blind_fix = ("sql ANALYZE",)
    order = Order.FIRST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        table, pages = rng.choice(list(_FILTERED_ON)), rng.randint(5, 20)
        await database.import_history(stack, table)
        sizes = {"pages": pages, "rows": 100 * pages}
        restore = ";".join(_RESTORE.format(table=table, column=column, **sizes) for column in _FILTERED_ON[table])
        return [f"table:{table}", *await policies.impose(self, stack, rng, Policy(S.DB, sql=restore.strip()))]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        table, column = database.lookup(desk)
        if not table or not database.is_indexed(desk, table, column):
            return False
        counts = desk.rows(
            f"sql SELECT n_distinct AS believed, (SELECT count(DISTINCT {column}) FROM {table}) AS counted "
            f"FROM pg_stats WHERE tablename = '{table}' AND attname = '{column}'"
        )
        # A negative figure is a share of the rows, and grows with the table.
        if not any(0 < 100 * float(row["believed"]) < int(row["counted"]) for row in counts):
            return False
        policies.pause(desk, "db", "pg_restore_relation_stats")
        return desk.do(f"sql ANALYZE {table}", cause=f"table:{table}")

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")
