"""The provider's API: ``api.py ADDRESS``. It keeps no file and writes no log, since its clients could read neither.

The environment gives each caller's key in ``PROVIDER_KEYS``, and the key that signs webhooks in ``WEBHOOK_SECRET``.
"""

import hmac
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import orjson
from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from warroom.services.common import serve
from warroom.services.common.host import Host
from warroom.services.common.provider import signature
from warroom.services.common.web import Rejected, read_body, read_query, reply
from warroom.services.provider import exchange, forms
from warroom.services.provider.books import Books

SHOP, ONCALL, OWNER = "shop", "oncall", "owner"
"""The services, the responder and the account's owner each call with a key of their own."""

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Delivery:
    line: int
    at: int
    id: int
    kind: str
    subject_id: int
    merchant_id: int
    amount_cents: int
    currency: str


def _page(rows: Sequence[T], query: forms.Page) -> list[T]:
    wanted = query.model_dump(exclude={"after", "limit"}, exclude_none=True).items()
    found = [row for row in rows[query.after :] if all(getattr(row, name) == value for name, value in wanted)]
    return found[-query.limit :] if query.after is None else found[: query.limit]


class Api:
    def __init__(self, now: Callable[[], int], keys: dict[str, str], webhook_secret: str) -> None:
        self._now, self._keys, self._webhook_secret = now, keys, webhook_secret
        self._books = Books(now)
        self._deliveries: list[Delivery] = []
        self._answered: dict[str, tuple[int, Any]] = {}
        everyone = (SHOP, ONCALL, OWNER)
        self._router = APIRouter(redirect_slashes=False, default=self._no_route)
        self._add("POST", "/webhooks", self._deliver, (SHOP,))
        self._add("POST", "/charges", self._authorize, (SHOP,))
        self._add("POST", "/charges/{id}/capture", self._capture, (SHOP,))
        self._add("POST", "/refunds", self._refund, everyone)
        self._add("POST", "/voids", self._void, everyone)
        self._add("POST", "/payouts", self._pay_out, (SHOP,))
        self._add("POST", "/keys", self._roll_key, (OWNER,))
        self._add("GET", "/charges/{id}", self._charge, everyone)
        self._add("GET", "/charges", self._charges, everyone)
        self._add("GET", "/statement", self._statement, everyone)
        self._add("GET", "/deliveries", self._list_deliveries, everyone)
        self._add("GET", "/rates", self._rates, everyone)

    def _add(self, method: str, path: str, handle: Callable[[Request, str], Any], callers: tuple[str, ...]) -> None:
        async def endpoint(request: Request) -> Response:
            key = request.headers.get("authorization", "").removeprefix("Bearer ")
            caller = next((name for name, secret in self._keys.items() if secret == key), None)
            if caller is None:
                raise Rejected(401, "the API key is unknown, or has been rolled")
            if caller not in callers:
                raise Rejected(403, f"this key may not {method} {path}")
            return reply(await handle(request, caller))

        self._router.add_route(path, endpoint, [method])

    async def _no_route(self, scope: Scope, receive: Receive, send: Send) -> None:
        raise Rejected(404, "no such route")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._router(scope, receive, send)
        except Rejected as rejection:
            await reply({"error": str(rejection)}, rejection.status)(scope, receive, send)

    def _once(self, request: Request, form: forms.Form, act: Callable[[], Any]) -> Any:
        """Acts once for each Idempotency-Key, and gives a repeat the first one's result."""
        if not (key := request.headers.get("idempotency-key")):
            return act()
        fingerprint = hash(form.model_dump_json())
        if key not in self._answered:
            self._answered[key] = (fingerprint, act())
        first, result = self._answered[key]
        if first != fingerprint:
            raise Rejected(409, "this Idempotency-Key was used for another request")
        return result

    async def _authorize(self, request: Request, by: str) -> Any:
        form = await read_body(request, forms.NewCharge)
        return self._once(request, form, lambda: self._books.authorize(form, by))

    async def _capture(self, request: Request, by: str) -> Any:
        return self._books.capture(request.path_params["id"], by)

    async def _refund(self, request: Request, by: str) -> Any:
        form = await read_body(request, forms.Refunds)
        return self._once(request, form, lambda: self._books.refund(form.refunds, by))

    async def _void(self, request: Request, by: str) -> Any:
        return self._books.void((await read_body(request, forms.Voids)).charges, by)

    async def _pay_out(self, request: Request, by: str) -> Any:
        form = await read_body(request, forms.NewPayout)
        return self._once(request, form, lambda: self._books.pay_out(form, by))

    async def _deliver(self, request: Request, by: str) -> Any:
        """Passes a webhook on to its merchant, who takes it only if it is signed."""
        expected = signature(self._webhook_secret, await request.body())
        if not hmac.compare_digest(expected.encode(), request.headers.get("x-signature", "").encode()):
            raise Rejected(400, "the merchant refused the webhook: its signature does not match")
        event = await read_body(request, forms.Event)
        self._deliveries.append(Delivery(len(self._deliveries) + 1, self._now(), **dict(event)))
        return self._deliveries[-1]

    async def _roll_key(self, request: Request, by: str) -> Any:
        form = await read_body(request, forms.NewKeys)
        self._keys[SHOP], self._webhook_secret = form.secret, form.webhook_secret or self._webhook_secret
        return {}

    async def _charge(self, request: Request, by: str) -> Any:
        return self._books.find(request.path_params["id"])

    async def _charges(self, request: Request, by: str) -> Any:
        return _page(list(self._books.charges.values()), read_query(request, forms.ChargesQuery))

    async def _statement(self, request: Request, by: str) -> Any:
        return _page(self._books.statement, read_query(request, forms.StatementQuery))

    async def _list_deliveries(self, request: Request, by: str) -> Any:
        return _page(self._deliveries, read_query(request, forms.DeliveriesQuery))

    async def _rates(self, request: Request, by: str) -> Any:
        asked_s = read_query(request, forms.RatesQuery).at
        at_s = self._now() if asked_s is None else asked_s
        until_s = exchange.end_of_day(at_s)
        if until_s > exchange.end_of_day(self._now()):
            raise Rejected(404, "the rates of that day have not been fixed yet")
        return [
            {"currency": each, "rate_ppm": exchange.rate_ppm(each, at_s), "valid_until": until_s}
            for each in exchange.CURRENCIES
        ]


def main(address: str) -> None:
    api = Api(Host().now, orjson.loads(os.environ["PROVIDER_KEYS"]), os.environ["WEBHOOK_SECRET"])
    serve.run(api, serve.listen(address))
