import asyncio
import contextlib
from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.common.stores import Connection

_DAY_S = 86_400
_migrations: set[asyncio.Task[None]] = set()
"""This keeps the running migrations alive, since the event loop keeps no hold on a task."""


async def _migrate(session: Connection, statement: str) -> None:
    """Runs the statement until it or its session ends. The session ends with the stack at the latest."""
    with contextlib.suppress(*UNREACHABLE):
        await session.execute(statement, timeout=_DAY_S)
    session.terminate()


class MigrationBehindReader(Fault):
    """A quick migration waits for a report that left its transaction open, and all queries wait behind it."""

    name = "migration_behind_reader"
    family = Family.WRITES_HANG
    source = (
        "GoCardless's postmortem, as listed in danluu/post-mortems, "
        "https://gocardless.com/blog/zero-downtime-postgres-migrations-the-hard-parts/"
    )
    hints = (
        "Payments times out on locks. Who holds them, and who is first in line?",
        "Follow pg_blocking_pids in pg_stat_activity to a session that waits for nothing.",
        "End the session that is idle in its transaction. The migration then finishes at once.",
    )
    targets = (S.DB,)
    touches = ("primary", "plans", "ledger", "grants")
    restart_cures = True
    blind_fix = ("restart db",)
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        table = rng.choice(("payments", "ledger_entries"))
        column = rng.choice(("currency", "reference", "origin", "reviewed_by"))
        report = database.client_name(rng, "report", "notebook", "audit")
        migrator = database.client_name(rng, "migrate", "schema-update")
        reader = await stack.database.connect("batch", name=report)
        await reader.execute(f"BEGIN; SELECT count(*) FROM {table}")
        session = await stack.database.connect("batch", name=migrator)
        migration = asyncio.create_task(_migrate(session, f"ALTER TABLE {table} ADD {column} text"))
        _migrations.add(migration)
        migration.add_done_callback(_migrations.discard)
        await database.reach(stack, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock')")
        return [f"session:{report}", f"session:{migrator}", f"table:{table}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "lock timeout" not in desk.errors("payments"):
            return False
        for group in database.sessions(desk):
            if group["blocks_others"] == "True" and group["state"] == "idle in transaction":
                return database.terminate(desk, group["application_name"])
        return False

    def trap(self, desk: Desk) -> None:
        database.terminate(desk, "payments_app", "usename")

    def second_repair(self, desk: Desk) -> None:
        """Calls the migration off, and lets the report be."""
        desk.do("sql SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'")
