"""The public API: admits a request, finds out whose it is, and passes it on."""

import re

import orjson
from fastapi import Request, Response

from warroom.services.common import tokens
from warroom.services.common.web import Rejected, Service
from warroom.services.conventions import DIRECT_HEADER
from warroom.services.gateway.admission import Admission
from warroom.services.gateway.config import GatewayConfig
from warroom.services.gateway.upstreams import Upstreams

MAX_BODY_BYTES = 4096
MAX_REASON_CHARS = 120
PAYMENTS_ROUTES = re.compile(r"/balance|/payments(/[0-9]+(/refunds)?)?")

service = Service()
config = service.host.config(GatewayConfig)
admission = Admission(service)
upstreams = Upstreams(service)
retries = service.counter("upstream_retries", "Calls that were tried again")
next_retry_at: dict[str, int] = {}


def may_retry(upstream: str, attempt: int) -> bool:
    now = service.host.now()
    if attempt > config().retries or now < next_retry_at.get(upstream, 0):
        return False
    next_retry_at[upstream] = now + config().retry_backoff_s
    admission.take_slot()
    retries.inc()
    return True


async def call(upstream: str, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> tuple[int, bytes]:
    attempt = 0
    while True:
        attempt += 1
        instance, status, answer = await upstreams.request(
            upstream, method, path, headers, body, config().upstream_timeout_ms
        )
        if status < 400:
            return status, answer
        if status < config().retry_from_status or not may_retry(upstream, attempt):
            reason = answer[:MAX_REASON_CHARS].decode(errors="replace")
            raise Rejected(502 if status >= 500 else status, f"{instance} answered {status} on try {attempt}: {reason}")


async def admit(request: Request) -> bytes:
    client = request.headers.get(config().client_header, "unknown")
    admission.admit(client, config(), direct=DIRECT_HEADER in request.headers)
    body = await request.body()
    if len(body) > MAX_BODY_BYTES:
        raise Rejected(413, "the body is too large")
    return body


async def identify(request: Request) -> str:
    token = request.headers.get("authorization", "").removeprefix("Bearer ")
    if config().verify_tokens:
        _, answer = await call("auth", "GET", "/verify", {"x-token": token})
        return str(orjson.loads(answer)["customer_id"])
    try:
        return str(tokens.read(token).customer_id)
    except ValueError:
        raise Rejected(401, "malformed token") from None


@service.route("/{path:path}", "GET", "POST")
@service.route("/payments/{payment_id}/refunds", "GET", "POST")
@service.route("/payments/{payment_id}", "GET")
@service.route("/payments", "GET", "POST")
@service.route("/balance", "GET")
@service.route("/login", "POST")
async def forward(request: Request) -> Response:
    path = request.scope["path"]
    body = await admit(request)
    if path == "/login":
        status, answer = await call("auth", request.method, path, {}, body)
    elif PAYMENTS_ROUTES.fullmatch(path):
        headers = {"x-customer-id": await identify(request)}
        headers["idempotency-key"] = request.headers.get("idempotency-key", "")
        status, answer = await call("payments", request.method, path, headers, body)
    else:
        raise Rejected(404, "no such route")
    return Response(answer, status, media_type="application/json")
