"""What the Postgres and worker faults share: the same looks, so that each is paid for once, and some staging."""

import re
from random import Random

from warroom.faults.desk import Desk
from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.database import DEADLINE_S
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until

Row = dict[str, str]

_SESSIONS = (
    "sql SELECT usename, application_name, state, wait_event, "
    "pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity) AS blocks_others, count(*) "
    "FROM pg_stat_activity WHERE backend_type = 'client backend' GROUP BY 1, 2, 3, 4, 5 ORDER BY 6 DESC, 1, 2"
)
_HEAVIEST = (
    "sql SELECT (shared_blks_hit + shared_blks_read) / calls AS buffers, query FROM pg_stat_statements "
    "WHERE userid::regrole::text LIKE '%app' ORDER BY 1 DESC LIMIT 1"
)
_SLOTS = (
    "sql SELECT slot_name, active, application_name, (pg_current_wal_lsn() - restart_lsn)::bigint >> 20 AS kept_mb "
    "FROM pg_replication_slots LEFT JOIN pg_stat_activity ON pid = active_pid ORDER BY 4 DESC NULLS LAST"
)
_RECOVERY = (
    "sql replica SELECT pg_is_in_recovery() AS in_recovery, "
    "(SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup') AS replay_waits_for, "
    "(SELECT status FROM pg_stat_wal_receiver) AS receiver"
)
_IMPORTED = {
    "payments": "(customer_id, idempotency_key, amount_cents, status, memo) SELECT 1000 + n, 'old' || n, 0, 'settled'",
    "ledger_entries": "(account_id, amount_cents, memo) SELECT 1000 + n, (n % 2 * 2 - 1) * 700",
}
_IMPORTED_ROWS = 3000
"""With their memos they fill about 230 pages, twice what makes a scan of them raise the alert."""
_PINNED_SEGMENTS = 12


def sessions(desk: Desk) -> list[Row]:
    """Returns the primary's client sessions in groups, the largest first."""
    return desk.rows(_SESSIONS)


def heaviest_query(desk: Desk) -> str:
    """Returns the services' query that reads the most a call, or '' unless the database is hot."""
    rows = desk.rows(_HEAVIEST) if desk.alerting("DatabaseHot") else []
    return rows[0]["query"] if rows else ""


def lookup(desk: Desk) -> tuple[str, str]:
    """Returns the table and column of the heaviest query, if it is a plain lookup."""
    match = re.search(r"(?:FROM|UPDATE) (\w+) .*?WHERE (\w+) = ", heaviest_query(desk))
    return (match[1], match[2]) if match else ("", "")


def is_indexed(desk: Desk, table: str, column: str) -> bool:
    return f"btree ({column}" in desk.look(f"sql SELECT indexdef FROM pg_indexes WHERE tablename = '{table}'")


def greediest_slot(desk: Desk) -> Row:
    """Returns the replication slot that keeps the most WAL, or an empty row unless storage is filling."""
    return next(iter(desk.rows(_SLOTS)), {}) if desk.alerting("StorageFilling") else {}


def recovery(desk: Desk) -> Row:
    """Returns how the replica's replay stands, or an empty row unless it lags behind a primary that is up."""
    lags = desk.alerting("ReplicationLag") and not desk.alerting("ServiceDown", "db")
    return next(iter(desk.rows(_RECOVERY)), {}) if lags else {}


def worker_errors(desk: Desk) -> str:
    """Returns the worker's warnings if work is queued, since a stuck worker fires no alert of its own."""
    return desk.look("logs worker warning") if desk.backlog() else ""


def log_tail(desk: Desk) -> str:
    """Returns what the primary logged since it last came up, or '' unless it is down."""
    return desk.look("logs db").rpartition("ready to accept")[2] if desk.alerting("ServiceDown", "db") else ""


def terminate(desk: Desk, value: str, column: str = "application_name") -> bool:
    """Ends the sessions of an application, or those of a role, and blames it."""
    line = f"sql SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE {column} = '{value}'"
    return desk.do(line, cause=f"role:{value}" if column == "usename" else f"session:{value}")


def client_name(rng: Random, *kinds: str) -> str:
    return f"{rng.choice(kinds)}-{rng.randint(100, 999)}"


async def reach(stack: Stack, condition: str, server: S = S.DB) -> None:
    """Waits for something that Postgres does in the background."""
    if not await until(lambda: stack.database.ask(f"SELECT {condition}", server=server), DEADLINE_S):
        raise HarnessError(f"{server} never reached {condition}")


async def import_history(stack: Stack, table: str) -> None:
    """Fills a table with the closed accounts of an older system, so that scanning it is real work."""
    await stack.sql(
        f"ALTER TABLE {table} ADD memo text; INSERT INTO {table} {_IMPORTED[table]}, repeat(md5(n::text), 16) "
        f"FROM generate_series(1, {_IMPORTED_ROWS}) n; ANALYZE {table}"
    )
    # On a stack that has run for long, the calls from before would drown the new cost in each query's mean.
    await stack.database.ask("SELECT admin.pg_stat_statements_reset()::text")


async def pass_wal(stack: Stack, segments: int = _PINNED_SEGMENTS) -> None:
    """Moves the primary on by whole WAL segments of 1 MB, as hours of writes would."""
    for _ in range(segments):
        await stack.database.ask("SELECT pg_logical_emit_message(false, 'heartbeat', ''), pg_switch_wal()")
