"""The ledger's accounts, and the two things that every movement of money writes: its entries, and its webhook."""

from typing import Literal, NamedTuple

from warroom.services.common.stores import Connection

HOUSE = 0
"""This is the shop's own store. Unlike a merchant, it pays no fee and gets no payout or webhook."""
CARDS, FEES, PAYOUTS = -2, -3, -4
BASE_CURRENCY = "USD"
MAX_PAYOUT_CENTS = 1_000_000_000
"""What a merchant is owed beyond this waits for the next payout, so that each fits in one entry."""

Entries = list[tuple[int, int]]
"""Each entry is an account and the dollar cents that it gains. Those of one movement sum to zero."""
Subject = Literal["payment", "refund", "payout"]


class Movement(NamedTuple):
    """A payment, refund or payout, as its merchant is told of it."""

    kind: Subject
    subject_id: int
    merchant_id: int
    amount_cents: int
    currency: str
    created_at: int


async def book(connection: Connection, movement: Movement, entries: Entries) -> None:
    """Writes a movement's entries and its webhook in the caller's transaction, so that neither is ever alone."""
    entries = [(account, cents) for account, cents in entries if cents]
    rows = ", ".join(f"($1, ${2 * n + 2}, ${2 * n + 3})" for n in range(len(entries)))
    await connection.execute(
        f"INSERT INTO ledger_entries ({movement.kind}_id, account_id, amount_cents) VALUES {rows}",
        movement.subject_id,
        *(value for entry in entries for value in entry),
    )
    if movement.merchant_id != HOUSE:
        await connection.execute(
            "INSERT INTO outbox (kind, subject_id, merchant_id, amount_cents, currency, created_at) "
            "VALUES ($1, $2, $3, $4, $5, $6)",
            *movement,
        )
