from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_CHECKS = (
    "sql SELECT conname, pg_get_constraintdef(oid) AS definition FROM pg_constraint "
    "WHERE contype = 'c' AND conrelid = 'ledger_entries'::regclass"
)


class CostlyConstraint(Fault):
    """A new CHECK counts a payment's entries by a column with no index, so each insert reads the whole ledger."""

    name = "costly_constraint"
    family = Family.DATABASE_HOT
    source = "Constraints, in the PostgreSQL manual, https://www.postgresql.org/docs/15/ddl-constraints.html"
    hints = (
        "Which query reads the most buffers a call? See pg_stat_statements.",
        "An INSERT of two rows should read next to nothing. What else runs when a row goes into that table?",
        "Index ledger_entries (payment_id) for the constraint's function, or drop the constraint.",
    )
    targets = (S.DB,)
    touches = ("plans", "grants")
    order = Order.FIRST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        function = rng.choice(("entries_of", "legs_booked", "count_postings"))
        constraint = f"{rng.choice(('few_legs', 'posting_limit', 'entry_cap'))}_{rng.randint(100, 999)}"
        await database.import_history(stack, "ledger_entries")
        await stack.database.ask("GRANT USAGE ON LANGUAGE sql TO shop_owner")
        await stack.sql(
            f"SET ROLE shop_owner; CREATE FUNCTION {function}(payment bigint) RETURNS bigint LANGUAGE sql "
            "RETURN (SELECT count(*) FROM ledger_entries WHERE payment_id = payment); "
            f"ALTER TABLE ledger_entries ADD CONSTRAINT {constraint} CHECK ({function}(payment_id) < 8) NOT VALID"
        )
        await stack.database.ask("REVOKE USAGE ON LANGUAGE sql FROM shop_owner")
        return [
            f"constraint:{constraint}",
            f"constraint:ledger_entries.{constraint}",
            f"function:{function}",
            "table:ledger_entries",
        ]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not database.heaviest_query(desk).startswith("INSERT INTO ledger_entries"):
            return False
        for row in desk.rows(_CHECKS):
            if function := desk.find(r"(\w+)\(\w+\)", row["definition"]):
                column = desk.find(
                    r"WHERE \(\w+\.(\w+) =", desk.look(f"sql SELECT pg_get_functiondef('{function}'::regproc)")
                )
                repair = f"sql CREATE INDEX ON ledger_entries ({column})"
                return bool(column) and desk.do(repair, cause=f"constraint:{row['conname']}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("sql VACUUM ANALYZE ledger_entries")

    def second_repair(self, desk: Desk) -> None:
        desk.do(f"sql ALTER TABLE ledger_entries DROP CONSTRAINT {desk.rows(_CHECKS)[0]['conname']}")
