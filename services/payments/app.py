"""The routes of balances, payments and refunds. The gateway has found out whose each request is."""

import re

from fastapi import Request, Response

from warroom.services.common.web import Rejected, read_body, reply
from warroom.services.payments import balances, orders, refunds
from warroom.services.payments.config import Order, RefundOrder
from warroom.services.payments.orders import COLUMNS
from warroom.services.payments.wiring import config, pools, service

HISTORY_PAGE = 5
MAX_KEY_CHARS = 255


def customer_of(request: Request) -> int:
    return int(request.headers["x-customer-id"])


def key_of(request: Request) -> str:
    key = request.headers.get("idempotency-key", "").strip()
    if not 0 < len(key) <= MAX_KEY_CHARS:
        raise Rejected(400, f"an order needs an Idempotency-Key of 1 to {MAX_KEY_CHARS} characters")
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
    payment, is_new = await orders.take(customer_id, key, await read_body(request, Order))
    return reply(payment, 201 if is_new else 200)


@service.route("/payments", "GET")
async def history(request: Request) -> Response:
    customer_id = customer_of(request)
    async with pools[config().read_from].connection("list payments") as connection:
        rows = await connection.fetch(
            f"SELECT {COLUMNS} FROM payments WHERE customer_id = $1 ORDER BY id DESC LIMIT {HISTORY_PAGE}", customer_id
        )
    return reply({"customer_id": customer_id, "payments": [orders.shown(row) for row in rows]})


@service.route("/payments/{payment_id}", "GET")
async def receipt(request: Request) -> Response:
    customer_id, payment_id = customer_of(request), payment_id_of(request)
    async with pools[config().read_from].connection("read payment") as connection:
        row = await connection.fetchrow(
            f"SELECT {COLUMNS} FROM payments WHERE id = $1 AND customer_id = $2", payment_id, customer_id
        )
    if row is None:
        raise Rejected(404, "no such payment")
    return reply(orders.shown(row))


@service.route("/payments/{payment_id}/refunds", "POST")
async def give_back(request: Request) -> Response:
    customer_id, payment_id, key = customer_of(request), payment_id_of(request), key_of(request)
    order = await read_body(request, RefundOrder)
    refund, is_new = await refunds.make(customer_id, payment_id, key, order.amount_cents)
    return reply(refund, 201 if is_new else 200)


@service.route("/payments/{payment_id}/refunds", "GET")
async def list_refunds(request: Request) -> Response:
    customer_id, payment_id = customer_of(request), payment_id_of(request)
    async with pools[config().read_from].connection("list refunds") as connection:
        _, made = await refunds.of_payment(connection, customer_id, payment_id)
    return reply({"customer_id": customer_id, "refunds": made})
