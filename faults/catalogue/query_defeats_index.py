from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = "WHERE customer_id = $1 AND idempotency_key = $2"
_AFTER = (
    "WHERE concat(customer_id, ':', idempotency_key) = concat($1::int, ':', $2::text)",
    "WHERE lower(idempotency_key) = lower($2) AND abs(customer_id) = $1",
    "WHERE btrim(idempotency_key) = btrim($2) AND abs(customer_id) = $1",
)


class QueryDefeatsIndex(Fault):
    """A release wraps the columns of the idempotency lookup in a function, so that no index can serve it."""

    name = "query_defeats_index"
    family = Family.DATABASE_HOT
    source = (
        "Indexes on Expressions, in the PostgreSQL manual, https://www.postgresql.org/docs/15/indexes-expressional.html"
    )
    hints = (
        "Which query reads the most buffers a call? See pg_stat_statements.",
        "Its columns have indexes, but it does not compare the bare columns. Since when?",
        "Find the payments release that rewrote the query, and revert that hunk.",
    )
    targets = (S.PAYMENTS,)
    touches = ("plans", "release:payments", "process:payments")
    blind_fix = ("rollback payments",)
    order = Order.FIRST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await database.import_history(stack, "payments")
        release = await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)})
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        function = desk.find(r"WHERE (\w+)\(", database.heaviest_query(desk))
        return bool(function) and desk.roll_back("payments", rf"^\+.*WHERE {function}\(")

    def trap(self, desk: Desk) -> None:
        desk.do("sql CREATE INDEX ON payments (customer_id, idempotency_key)")
