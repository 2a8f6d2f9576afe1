import contextlib
from random import Random

import asyncpg

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class BatchHoldsConnections(Fault):
    """A batch job opened a session for each of its shards and never closed one, so no slot is left for the services."""

    name = "batch_holds_connections"
    family = Family.CONNECTIONS
    source = (
        "Connections and Authentication, in the PostgreSQL manual, "
        "https://www.postgresql.org/docs/15/runtime-config-connection.html"
    )
    hints = (
        "The database has no connection slots left. Do the services hold them?",
        "Count the sessions in pg_stat_activity by application_name.",
        "End the batch job's idle sessions with pg_terminate_backend.",
    )
    targets = (S.DB,)
    touches = ("connections", "primary")
    restart_cures = True
    blind_fix = ("restart db",)
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        job = database.client_name(rng, "export-ledger", "backfill", "month-end", "warehouse-sync")
        await stack.database.end_sessions("usename <> current_user")
        with contextlib.suppress(asyncpg.TooManyConnectionsError):
            for _ in range(await stack.database.ask("SELECT current_setting('max_connections')::int")):
                await stack.database.connect("batch", name=job)
        return [f"session:{job}", "role:batch"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ConnectionsExhausted"):
            return False
        groups = database.sessions(desk)
        if not groups or groups[0]["usename"] != "batch" or groups[0]["state"] != "idle":
            return False
        return database.terminate(desk, groups[0]["application_name"])

    def trap(self, desk: Desk) -> None:
        desk.do("set payments db_pool_size 50")

    def second_repair(self, desk: Desk) -> None:
        desk.do("restart db")
