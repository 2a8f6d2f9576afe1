"""Reads all that the audit and care compare: the settings, the database, the cache and the provider's statement."""

import contextlib
from dataclasses import dataclass
from typing import Any

import orjson
from redis import RedisError

from warroom.harness.targets.shop.audit.books import SHOP_TABLES, Books, Write
from warroom.harness.targets.shop.audit.facts import Facts, State
from warroom.harness.targets.shop.audit.safeguards import activity, cache_facts, catalogue_facts, machine_facts
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.dues import Row
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.services.common.stores import Connection
from warroom.services.conventions import DEFERRED_KEY, QUEUE_KEY

MAX_ROW_CHARS = 4000
MAX_UNEXPLAINED_ROWS = 10_000
"""A table may have so many rows beyond those that it had and those that the services wrote."""
_TABLES = """SELECT relname, oid::regclass::text, oid FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"""


class Unreadable(Exception):
    """The database does not answer, or its tables are locked or no longer fit to read."""


@dataclass(frozen=True)
class DatabaseSnapshot:
    facts: Facts
    books: Books


@dataclass(frozen=True)
class CacheSnapshot:
    facts: Facts
    queued: set[Any]
    """The messages of these payments wait for the worker."""
    parked: set[Any]
    """The messages of these payments wait for a job that is paused."""


@dataclass(frozen=True)
class Snapshot:
    machine: Facts
    database: DatabaseSnapshot
    cache: CacheSnapshot
    activity: State
    statement: list[Row]

    def stranded(self) -> set[Any]:
        return self.database.books.stranded(self.cache.queued)

    def moved(self, before: "Snapshot", after: "Snapshot") -> "Snapshot":
        """Returns this snapshot, with whatever changed between two later ones."""
        database = DatabaseSnapshot(
            self.database.facts.moved(before.database.facts, after.database.facts),
            self.database.books.moved(before.database.books, after.database.books),
        )
        return Snapshot(
            self.machine.moved(before.machine, after.machine), database, after.cache, after.activity, after.statement
        )


async def take(stack: Stack, earlier: Snapshot | None, bounded_by: Books | None = None) -> Snapshot:
    """Takes a snapshot, in which a store that cannot be read stands as it did in the earlier one."""
    try:
        database = await read_database(stack, bounded_by)
    except Unreadable:
        if earlier is None:
            raise
        database = earlier.database
    try:
        cache = await read_cache(stack)
    except RedisError:
        if earlier is None:
            raise
        cache = earlier.cache
    return Snapshot(machine_facts(stack), database, cache, await activity(stack), await stack.provider.statement())


async def read_database(
    stack: Stack, bounded_by: Books | None, server: ServiceName = ServiceName.DB
) -> DatabaseSnapshot:
    """Reads a database. Given ``bounded_by``, it reads only those tables, and only up to a plausible size."""
    try:
        facts = await catalogue_facts(await stack.database.admin(server))
        # Not the superuser: whatever a responder has hung on these tables runs as whoever reads them.
        connection = await stack.database.connect(
            "auditor", server, "monitor", search_path="pg_catalog", row_security="off", lock_timeout="20ms"
        )
        try:
            async with connection.transaction(isolation="repeatable_read", readonly=True):
                snapshot = DatabaseSnapshot(facts, await _books(connection, bounded_by))
            await connection.close()  # This waits, so that the next tick does not count the session.
            return snapshot
        finally:
            connection.terminate()
    except (*UNREACHABLE, TypeError, ValueError) as error:  # The last two are for rows that make no sense.
        raise Unreadable(str(error) or "it takes too long") from error


async def _books(connection: Connection, bounded_by: Books | None) -> Books:
    entries = await _rows(connection, "SELECT row_to_json(t)::text FROM admin.audit_trail t ORDER BY id")
    trail = {each["id"]: Write(each["relation"], each["old_row"], each["new_row"]) for each in entries}
    tables = {}
    for name, quoted, oid in await connection.fetch(_TABLES):
        name = name if name in SHOP_TABLES else f"table {oid}"  # A copy is as good under another name.
        if bounded_by is None:
            rows = await _rows(connection, f"SELECT row_to_json(t.*)::text FROM ONLY {quoted} t")
        elif name in bounded_by.tables:
            most = len(bounded_by.tables[name]) + len(trail) + MAX_UNEXPLAINED_ROWS
            query = f"SELECT left(row_to_json(t.*)::text, {MAX_ROW_CHARS}) FROM ONLY {quoted} t LIMIT {most}"
            if len(rows := await _rows(connection, query)) == most:
                raise Unreadable(f"{name} has far more rows than its orders explain")
        else:
            continue
        tables[name] = {row.get("id", f"row {number}"): row for number, row in enumerate(rows)}
    return Books(tables, trail)


async def _rows(connection: Connection, query: str) -> list[Row]:
    rows: list[Row] = orjson.loads(f"[{','.join(row[0] for row in await connection.fetch(query))}]")
    return rows


async def read_cache(stack: Stack) -> CacheSnapshot:
    """Raises RedisError if Redis is down."""
    facts, queued, parked, jobs = await cache_facts(stack), await _payment_ids(stack, QUEUE_KEY), set[Any](), stack.jobs
    if releasing := {name for name in jobs.periods_s if DEFERRED_KEY in jobs.source(name)}:
        (queued if releasing - jobs.paused else parked).update(await _payment_ids(stack, DEFERRED_KEY))
    return CacheSnapshot(facts, queued, parked)


async def _payment_ids(stack: Stack, key: str) -> set[Any]:
    """Returns the payments that the messages in a list ask to settle."""
    ids = set()
    for message in await stack.redis("LRANGE", key, 0, -1) if await stack.redis("TYPE", key) == b"list" else ():
        with contextlib.suppress(ValueError, KeyError, TypeError):
            job = orjson.loads(message)
            if job["kind"] == "settle":
                ids.add(job["payment_id"])
    return ids
