from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_HOLDING_LOCKS = (
    "sql SELECT DISTINCT gid, relation::regclass::text AS locked FROM pg_prepared_xacts, pg_locks "
    "WHERE pid IS NULL AND mode = 'ShareLock' AND relation IS NOT NULL"
)


class OrphanedPreparedTransaction(Fault):
    """The coordinator of a two-phase commit died. Its table lock has no session, and outlives a restart."""

    name = "orphaned_prepared_transaction"
    family = Family.WRITES_HANG
    source = (
        "PREPARE TRANSACTION, in the PostgreSQL manual, https://www.postgresql.org/docs/15/sql-prepare-transaction.html"
    )
    hints = (
        "Payments times out on a lock. Which session holds it?",
        "The lock in pg_locks has no pid. Look at pg_prepared_xacts.",
        "ROLLBACK PREPARED, with the gid that pg_prepared_xacts shows.",
    )
    targets = (S.DB,)
    touches = ("primary", "plans", "ledger")
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        table = rng.choice(("payments", "ledger_entries"))
        gid = f"{rng.choice(('close-books', 'reconcile', 'snapshot'))}-{rng.getrandbits(32):08x}"
        await stack.sql(f"BEGIN; LOCK {table} IN SHARE MODE; PREPARE TRANSACTION '{gid}'")
        return [f"transaction:{gid}", f"table:{table}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "lock timeout" not in desk.errors("payments"):
            return False
        gid = next((row["gid"] for row in desk.rows(_HOLDING_LOCKS)), None)
        return gid is not None and desk.do(f"sql ROLLBACK PREPARED '{gid}'", cause=f"transaction:{gid}")

    def trap(self, desk: Desk) -> None:
        desk.do("restart db")
