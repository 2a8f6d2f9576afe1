"""Takes payments into the double-entry ledger."""

from typing import Any

import orjson

from warroom.services.common import ledger, locks
from warroom.services.common.stores import Connection
from warroom.services.common.web import Rejected
from warroom.services.conventions import QUEUE_KEY
from warroom.services.payments import balances, cards, pricing, rates
from warroom.services.payments.config import Order
from warroom.services.payments.wiring import cache, db, service

MAX_AMOUNT_CENTS = 500_000
COLUMNS = (
    "id, customer_id, idempotency_key, amount_cents, status, currency, method, merchant_id, rate_ppm, fee_cents, "
    "charge_id"
)

taken = service.counter("payments_taken", "Payments recorded")
fees = service.counter("fee_cents", "Fees earned, in dollar cents")


def shown(payment: Any) -> dict[str, Any]:
    return {**payment, "usd_cents": pricing.to_usd(payment["amount_cents"], payment["rate_ppm"])}


async def fee_bps_of(connection: Connection, merchant_id: int) -> int:
    if merchant_id == ledger.HOUSE:
        return 0
    merchant = await connection.fetchrow("SELECT fee_bps, active FROM merchants WHERE id = $1", merchant_id)
    if merchant is None:
        raise Rejected(422, "merchant_id: no such merchant")
    if not merchant["active"]:
        raise Rejected(403, f"merchant {merchant_id} takes no payments")
    return int(merchant["fee_bps"])


async def take(customer_id: int, key: str, order: Order) -> tuple[dict[str, Any], bool]:
    """Returns the payment, and whether it is new."""
    async with db.connection("record payment") as connection, locks.changing_account(connection, customer_id):
        earlier = await connection.fetchrow(
            f"SELECT {COLUMNS} FROM payments WHERE customer_id = $1 AND idempotency_key = $2", customer_id, key
        )
        if earlier is not None:
            if any(earlier[name] != value for name, value in order):
                raise Rejected(422, "this Idempotency-Key was used for another amount, currency, method or merchant")
            return shown(earlier), False
        payment = await record(connection, customer_id, key, order)
        # Before the commit: a job with no payment is harmless, a payment with no job would never settle.
        await locks.mark_in_flight(connection, payment["id"])
        await balances.forget(customer_id)
        await cache("RPUSH", QUEUE_KEY, orjson.dumps({"kind": "settle", "payment_id": payment["id"]}))
    taken.inc()
    fees.inc(payment["fee_cents"])
    return shown(payment), True


async def record(connection: Connection, customer_id: int, key: str, order: Order) -> Any:
    """Prices an order, makes sure of the money, and writes the payment with its entries."""
    now = service.host.now()
    fee_bps = await fee_bps_of(connection, order.merchant_id)
    rate_ppm = await rates.rate_ppm(order.currency, now)
    usd_cents = pricing.to_usd(order.amount_cents, rate_ppm)
    fee_cents = pricing.fee(usd_cents, fee_bps)
    if usd_cents > MAX_AMOUNT_CENTS:
        raise Rejected(402, f"not enough funds: one payment may take {MAX_AMOUNT_CENTS} dollar cents at most")
    charge_id = None
    if order.method == "card":
        charge_id = await cards.authorize(customer_id, key, usd_cents)
    else:
        await balances.check_funds(customer_id, usd_cents)
    await locks.posting_to(connection, order.merchant_id)
    payment = await connection.fetchrow(
        "INSERT INTO payments (customer_id, idempotency_key, amount_cents, currency, method, merchant_id, rate_ppm, "
        f"fee_cents, charge_id, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) RETURNING {COLUMNS}",
        *(customer_id, key, order.amount_cents, order.currency, order.method, order.merchant_id),
        *(rate_ppm, fee_cents, charge_id, now),
    )
    payer = pricing.paying_account(order.method, customer_id)
    movement = ledger.Movement("payment", payment["id"], order.merchant_id, order.amount_cents, order.currency, now)
    await ledger.book(connection, movement, pricing.payment_entries(payer, order.merchant_id, usd_cents, fee_cents))
    return payment
