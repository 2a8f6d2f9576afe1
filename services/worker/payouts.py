"""Closes each merchant's hour: their balance moves to a payout, which ``transfers`` then sends."""

from warroom.services.common import ledger, locks
from warroom.services.common.stores import Connection
from warroom.services.conventions import PAYOUT_PERIOD_S

UNPAID = "FROM merchants m WHERE NOT EXISTS (SELECT FROM payouts WHERE merchant_id = m.id AND period = $1)"


async def close_periods(connection: Connection, now: int) -> None:
    for merchant in await connection.fetch(f"SELECT id {UNPAID} ORDER BY id", now // PAYOUT_PERIOD_S):
        async with locks.changing_account(connection, merchant["id"]):
            await close_period(connection, merchant["id"], now)


async def balance_of(connection: Connection, merchant_id: int) -> tuple[int, int]:
    """Returns a merchant's balance, and the last entry in it. Only those since the last payout have to be read."""
    last = await connection.fetchrow(
        "SELECT balance_cents, through_entry FROM payouts WHERE merchant_id = $1 ORDER BY period DESC LIMIT 1",
        merchant_id,
    )
    carried_cents, through_entry = last or (0, 0)
    gained_cents, newest = await connection.fetchrow(
        "SELECT coalesce(sum(amount_cents), 0), coalesce(max(id), $2) FROM ledger_entries "
        "WHERE account_id = $1 AND id > $2",
        merchant_id,
        through_entry,
    )
    return carried_cents + int(gained_cents), newest


async def close_period(connection: Connection, merchant_id: int, now: int) -> None:
    """Records the hour's payout. A merchant who is owed nothing gets a row too, which carries their balance on."""
    balance_cents, through_entry = await balance_of(connection, merchant_id)
    amount_cents = min(max(0, balance_cents), ledger.MAX_PAYOUT_CENTS)
    payout_id = await connection.fetchval(
        "INSERT INTO payouts (merchant_id, period, balance_cents, through_entry, amount_cents, status, created_at) "
        "VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING id",
        *(merchant_id, now // PAYOUT_PERIOD_S, balance_cents, through_entry),
        *(amount_cents, "pending" if amount_cents else "done", now),
    )
    if amount_cents:
        movement = ledger.Movement("payout", payout_id, merchant_id, amount_cents, ledger.BASE_CURRENCY, now)
        await ledger.book(connection, movement, [(merchant_id, -amount_cents), (ledger.PAYOUTS, amount_cents)])
