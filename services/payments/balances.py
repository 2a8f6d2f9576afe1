"""What a customer has left to spend, from the ledger or from the cache."""

import orjson

from warroom.services.common import locks
from warroom.services.common.stores import Connection
from warroom.services.common.web import Rejected
from warroom.services.payments.wiring import cache, config, db, service


async def balance_of(connection: Connection, customer_id: int) -> int:
    query = "SELECT coalesce(sum(amount_cents), 0) FROM ledger_entries WHERE account_id = $1"
    return int(await connection.fetchval(query, customer_id))


async def check_funds(customer_id: int, amount_cents: int) -> None:
    """Reads on a connection of its own, so that it sees only what is committed."""
    async with db.connection("check funds") as connection:
        available_cents = await balance_of(connection, customer_id)
    if amount_cents > available_cents:
        raise Rejected(402, "not enough funds")


async def forget(customer_id: int) -> None:
    """Drops the cached balance. The caller holds the account's lock, so nobody caches the old sum again."""
    await cache("DEL", cache.key(f"balance:{customer_id}"))


async def current(customer_id: int) -> dict[str, int]:
    now = service.host.now()
    cached = await cache("GET", cache.key(f"balance:{customer_id}"))
    entry = orjson.loads(cached) if cached else None
    if entry is None or now >= entry["at"] + config().cache_ttl_s:
        async with (
            db.connection("sum the ledger") as connection,
            locks.reading_account(connection, customer_id) as steady,
        ):
            entry = {"cents": await balance_of(connection, customer_id), "at": now}
            if steady:  # Otherwise a payment is about to make this sum stale.
                await cache("SET", cache.key(f"balance:{customer_id}"), orjson.dumps(entry))
    return {"customer_id": customer_id, "balance_cents": entry["cents"]}
