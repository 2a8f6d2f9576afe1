"""Gives a customer back part or all of a payment, by the way that it was paid."""

from typing import Any

from warroom.services.common import ledger, locks
from warroom.services.common.stores import Connection
from warroom.services.common.web import Rejected
from warroom.services.payments import balances, pricing
from warroom.services.payments.wiring import db, service

COLUMNS = "id, payment_id, customer_id, idempotency_key, amount_cents, usd_cents, status"

made = service.counter("refunds_made", "Refunds recorded")


async def of_payment(connection: Connection, customer_id: int, payment_id: int) -> tuple[Any, list[dict[str, Any]]]:
    """Returns one of the customer's payments, and its refunds so far."""
    payment = await connection.fetchrow(
        "SELECT id, customer_id, amount_cents, currency, method, merchant_id, rate_ppm, status FROM payments "
        "WHERE id = $1",
        payment_id,
    )
    if payment is None or payment["customer_id"] != customer_id:
        raise Rejected(404, "no such payment")
    rows = await connection.fetch(f"SELECT {COLUMNS} FROM refunds WHERE payment_id = $1 ORDER BY id", payment_id)
    return payment, [dict(row) for row in rows]


async def make(customer_id: int, payment_id: int, key: str, amount_cents: int) -> tuple[dict[str, Any], bool]:
    """Returns the refund, and whether it is new. The amount is in the payment's currency."""
    async with db.connection("record refund") as connection, locks.changing_account(connection, customer_id):
        payment, so_far = await of_payment(connection, customer_id, payment_id)
        if repeated := next((each for each in so_far if each["idempotency_key"] == key), None):
            if repeated["amount_cents"] != amount_cents:
                raise Rejected(422, "this Idempotency-Key was used for another amount")
            return repeated, False
        if payment["status"] not in ("queued", "settled"):
            raise Rejected(409, f"a payment that is {payment['status']} cannot be refunded")
        left_cents = payment["amount_cents"] - sum(each["amount_cents"] for each in so_far)
        if amount_cents > left_cents:
            raise Rejected(409, f"the payment has {left_cents} cents left to refund")
        refund = await record(connection, payment, key, amount_cents)
        await balances.forget(customer_id)
    made.inc()
    return refund, True


async def record(connection: Connection, payment: Any, key: str, amount_cents: int) -> dict[str, Any]:
    """Writes a refund with its entries. One to a card stays pending until the worker has told the provider."""
    now, merchant_id = service.host.now(), payment["merchant_id"]
    refunded_usd_cents = pricing.to_usd(amount_cents, payment["rate_ppm"])
    status = "pending" if payment["method"] == "card" else "done"
    await locks.posting_to(connection, merchant_id)
    refund = await connection.fetchrow(
        "INSERT INTO refunds (payment_id, customer_id, idempotency_key, amount_cents, usd_cents, status, created_at) "
        f"VALUES ($1, $2, $3, $4, $5, $6, $7) RETURNING {COLUMNS}",
        *(payment["id"], payment["customer_id"], key, amount_cents, refunded_usd_cents, status, now),
    )
    payer = pricing.paying_account(payment["method"], payment["customer_id"])
    movement = ledger.Movement("refund", refund["id"], merchant_id, amount_cents, payment["currency"], now)
    await ledger.book(connection, movement, pricing.refund_entries(payer, merchant_id, refunded_usd_cents))
    return dict(refund)
