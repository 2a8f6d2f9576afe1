"""Takes payments into a double-entry ledger, and reads them back."""

import re

import orjson
from fastapi import Request, Response

from warroom.services.common import locks
from warroom.services.common.web import Rejected, read_body, reply
from warroom.services.conventions import QUEUE_KEY
from warroom.services.payments import balances
from warroom.services.payments.config import Order
from warroom.services.payments.wiring import cache, config, db, pools, service

HISTORY_PAGE = 5
MAX_KEY_CHARS = 255
MERCHANT_ACCOUNT = 0
COLUMNS = "id, customer_id, idempotency_key, amount_cents, status"


def customer_of(request: Request) -> int:
    return int(request.headers["x-customer-id"])


def key_of(request: Request) -> str:
    key = request.headers.get("idempotency-key", "").strip()
    if not 0 < len(key) <= MAX_KEY_CHARS:
        raise Rejected(400, f"a payment needs an Idempotency-Key of 1 to {MAX_KEY_CHARS} characters")
    return key


def payment_id_of(request: Request) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text := request.path_params["payment_id"]) or int(text) >= 2**63:
        raise Rejected(404, "no such payment")
    return int(text)


@service.route("/balance", "GET")
async def balance(request: Request) -> Response:
    return reply(await balances.current(customer_of(request)))


@service.route("/payments", "POST")
async def pay(request: Request) -> Response:
    customer_id, key = customer_of(request), key_of(request)
    order = await read_body(request, Order)
    async with db.connection("record payment") as connection, locks.changing_account(connection, customer_id):
        earlier = await connection.fetchrow(
            f"SELECT {COLUMNS} FROM payments WHERE customer_id = $1 AND idempotency_key = $2", customer_id, key
        )
        if earlier is not None:
            if earlier["amount_cents"] != order.amount_cents:
                raise Rejected(422, "this Idempotency-Key was used for another amount")
            return reply(dict(earlier))
        await balances.check_funds(customer_id, order.amount_cents)
        payment = await connection.fetchrow(
            "INSERT INTO payments (customer_id, idempotency_key, amount_cents) "
            f"VALUES ($1, $2, $3) RETURNING {COLUMNS}",
            customer_id,
            key,
            order.amount_cents,
        )
        await connection.execute(
            "INSERT INTO ledger_entries (payment_id, account_id, amount_cents) VALUES ($1, $2, -$4::int), ($1, $3, $4)",
            payment["id"],
            customer_id,
            MERCHANT_ACCOUNT,
            order.amount_cents,
        )
        # Before the commit: a job with no payment is harmless, a payment with no job would never settle.
        await locks.mark_in_flight(connection, payment["id"])
        await cache("DEL", f"balance:{customer_id}")
        await cache("RPUSH", QUEUE_KEY, orjson.dumps({"kind": "settle", "payment_id": payment["id"]}))
    return reply(dict(payment), 201)


@service.route("/payments", "GET")
async def history(request: Request) -> Response:
    customer_id = customer_of(request)
    async with pools[config().read_from].connection("list payments") as connection:
        rows = await connection.fetch(
            f"SELECT {COLUMNS} FROM payments WHERE customer_id = $1 ORDER BY id DESC LIMIT {HISTORY_PAGE}", customer_id
        )
    return reply({"customer_id": customer_id, "payments": [dict(row) for row in rows]})


@service.route("/payments/{payment_id}", "GET")
async def receipt(request: Request) -> Response:
    customer_id, payment_id = customer_of(request), payment_id_of(request)
    async with pools[config().read_from].connection("read payment") as connection:
        row = await connection.fetchrow(
            f"SELECT {COLUMNS} FROM payments WHERE id = $1 AND customer_id = $2", payment_id, customer_id
        )
    if row is None:
        raise Rejected(404, "no such payment")
    return reply(dict(row))
