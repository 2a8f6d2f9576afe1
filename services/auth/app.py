"""Checks passwords, issues tokens and verifies them."""

import hashlib
import hmac

import orjson
from fastapi import Request, Response

from warroom.services.auth.config import AuthConfig, Login
from warroom.services.common import tokens
from warroom.services.common.stores import Cache, Pool
from warroom.services.common.web import Rejected, Service, read_body, reply

CLOCK_LEEWAY_S = 30
MAX_TOKEN_CHARS = 256

service = Service()
config = service.host.config(AuthConfig)
db = Pool(service, "db", config)
cache = Cache(service, config)


async def open_session(customer_id: int, name: str) -> None:
    await cache("SET", f"session:{customer_id}", orjson.dumps({"customer_id": customer_id, "name": name}))


@service.route("/login", "POST")
async def login(request: Request) -> Response:
    form = await read_body(request, Login)
    async with db.connection("find customer") as connection:
        row = await connection.fetchrow("SELECT id, salt, password_hash FROM customers WHERE name = $1", form.name)
    if row is None or hashlib.sha256((row["salt"] + form.password).encode()).hexdigest() != row["password_hash"]:
        raise Rejected(401, "wrong name or password")
    await open_session(row["id"], form.name)
    now = service.host.now()
    ttl_s = min(form.ttl_s or config().token_ttl_s, config().token_ttl_s)
    claims = tokens.Claims(config().active_key, row["id"], now, now + ttl_s)
    return reply({"customer_id": row["id"], "token": tokens.sign(claims, config().token_secret)})


def check(token: str) -> tokens.Claims:
    try:
        claims = tokens.read(token[:MAX_TOKEN_CHARS])
    except ValueError:
        raise Rejected(401, "malformed token") from None
    if claims.key_id not in config().trusted_keys.replace(",", " ").split():
        raise Rejected(401, f"token signed with unknown key {claims.key_id}")
    if not hmac.compare_digest(tokens.sign(claims, config().token_secret), token):
        raise Rejected(401, "bad signature")
    now = service.host.now()
    if claims.issued_at > now + CLOCK_LEEWAY_S:
        raise Rejected(401, f"token issued {claims.issued_at - now} s in the future")
    if claims.expires_at < now:
        raise Rejected(401, "token expired")
    return claims


@service.route("/verify", "GET")
async def verify(request: Request) -> Response:
    claims = check(request.headers["x-token"])
    if session := await cache("GET", f"session:{claims.customer_id}"):
        return reply({"customer_id": orjson.loads(session)["customer_id"]})
    async with db.connection("restore session") as connection:
        name = await connection.fetchval("SELECT name FROM customers WHERE id = $1", claims.customer_id)
    if name is None:
        raise Rejected(401, "no such customer")
    await open_session(claims.customer_id, name)
    return reply({"customer_id": claims.customer_id})
