"""Postgres's backends, under names that are the same on every stack that has been through the same steps."""

import asyncio
import contextlib

from warroom.harness.targets.shop.database import UNREACHABLE, Database
from warroom.harness.targets.shop.layout import POSTGRES

DEADLINE_S = 2
_BACKENDS = """
SELECT concat_ws('/', backend_type, usename, application_name, state, row_number() OVER alike), pid
FROM pg_stat_activity WHERE pid <> pg_backend_pid()
WINDOW alike AS (PARTITION BY backend_type, usename, application_name, state ORDER BY backend_start)
"""


async def backend_pids(database: Database) -> dict[str, int]:
    """Returns the pids of both servers' backends. A server that does not answer has none."""
    pids: dict[str, int] = {}
    for server in POSTGRES:
        with contextlib.suppress(TimeoutError, *UNREACHABLE):
            async with asyncio.timeout(DEADLINE_S):
                rows = await (await database.admin(server)).fetch(_BACKENDS)
            pids |= {f"{server}/{name}": pid for name, pid in rows}
    return pids
