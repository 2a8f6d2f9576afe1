"""Checks passwords, and keeps the sessions of those who have logged in."""

import hashlib

import orjson
from fastapi import Request, Response

from warroom.services.auth import credentials
from warroom.services.auth.config import Login
from warroom.services.auth.wiring import cache, db, service
from warroom.services.common.web import Rejected, read_body, reply


async def open_session(customer_id: int, name: str) -> None:
    await cache("SET", cache.key(f"session:{customer_id}"), orjson.dumps({"customer_id": customer_id, "name": name}))


@service.route("/login", "POST")
async def login(request: Request) -> Response:
    form = await read_body(request, Login)
    async with db.connection("find customer") as connection:
        row = await connection.fetchrow("SELECT id, salt, password_hash FROM customers WHERE name = $1", form.name)
    if row is None or hashlib.sha256((row["salt"] + form.password).encode()).hexdigest() != row["password_hash"]:
        raise Rejected(401, "wrong name or password")
    await open_session(row["id"], form.name)
    return reply({"customer_id": row["id"], "token": credentials.issue(row["id"], form.ttl_s)})


@service.route("/verify", "GET")
async def verify(request: Request) -> Response:
    claims = credentials.check(request.headers["x-token"])
    if session := await cache("GET", cache.key(f"session:{claims.customer_id}")):
        return reply({"customer_id": orjson.loads(session)["customer_id"]})
    async with db.connection("restore session") as connection:
        name = await connection.fetchval("SELECT name FROM customers WHERE id = $1", claims.customer_id)
    if name is None:
        raise Rejected(401, "no such customer")
    await open_session(claims.customer_id, name)
    return reply({"customer_id": claims.customer_id})
