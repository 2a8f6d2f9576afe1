"""The advisory locks by which instances take turns. Postgres frees each one when its holder dies.

An account's lock has the keys ``(1, account id)``, the queue's has ``(2, 0)``, and a payment's has its id alone.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from warroom.services.common.ledger import HOUSE
from warroom.services.common.stores import Connection

ACCOUNT_WAIT_MS = 1000
"""A payment may stand behind a whole pool of others, which takes longer than ``db_lock_timeout_ms`` allows."""
CLAIM_IDLE_MS = 5000
"""Postgres ends the session of a worker that holds the queue and is silent for this long."""


def _patiently(lock: str) -> str:
    return f"SET LOCAL lock_timeout = {ACCOUNT_WAIT_MS}; {lock}; SET LOCAL lock_timeout TO DEFAULT"


@asynccontextmanager
async def _transaction(connection: Connection, opening: str) -> AsyncIterator[str]:
    """Sends ``opening`` in one round trip with BEGIN, and yields its status.

    Each later statement takes a new snapshot, and so sees all that a lock's last holder committed.
    """
    try:
        yield await connection.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {opening}")
    except Exception:
        if not connection.is_closed():
            await connection.execute("ROLLBACK")
        raise
    await connection.execute("COMMIT")


@asynccontextmanager
async def changing_account(connection: Connection, account_id: int) -> AsyncIterator[None]:
    """Opens a transaction during which nobody else changes the account or caches its balance."""
    async with _transaction(connection, _patiently(f"SELECT pg_advisory_xact_lock(1, {account_id:d})")):
        yield


async def posting_to(connection: Connection, merchant_id: int) -> None:
    """Lets this transaction add to a merchant's account beside others, but not while a payout sums that account."""
    if merchant_id != HOUSE:
        await connection.execute(_patiently(f"SELECT pg_advisory_xact_lock_shared(1, {merchant_id:d})"))


@asynccontextmanager
async def reading_account(connection: Connection, account_id: int) -> AsyncIterator[bool]:
    """Opens a transaction that waits for nobody, and yields whether the account is sure to stay as it is."""
    async with _transaction(connection, f"SELECT WHERE pg_try_advisory_xact_lock_shared(1, {account_id:d})") as status:
        yield status == "SELECT 1"


async def mark_in_flight(connection: Connection, payment_id: int) -> None:
    """Makes ``is_in_flight`` true of a payment until this transaction ends."""
    await connection.execute("SELECT pg_advisory_xact_lock($1)", payment_id)


async def is_in_flight(connection: Connection, payment_id: int) -> bool:
    """Says whether the transaction that records a payment has yet to commit or roll back."""
    return not await connection.fetchval("SELECT pg_try_advisory_xact_lock_shared($1)", payment_id)


@asynccontextmanager
async def claiming_queue(connection: Connection) -> AsyncIterator[bool]:
    """Yields whether this session is the queue's one consumer. It opens no transaction, and waits for nobody."""
    claim = f"SELECT set_config('idle_session_timeout', '{CLAIM_IDLE_MS}', false) WHERE pg_try_advisory_lock(2, 0)"
    claimed = await connection.fetchval(claim) is not None
    try:
        yield claimed
    finally:
        if claimed and not connection.is_closed():
            await connection.execute("SELECT pg_advisory_unlock(2, 0); RESET idle_session_timeout")
