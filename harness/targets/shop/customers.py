"""The customers: what they ask of the stack in a tick, and whether each answer is the right one.

They go one after another, so that which request fails never depends on how busy the machine is.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random, getrandbits
from typing import Any, Literal

import orjson

from warroom.harness.records.history import Outcome, Request
from warroom.harness.targets.shop import dues
from warroom.harness.targets.shop.provider import CardProvider
from warroom.services.common.http import HttpClient
from warroom.services.common.ledger import BASE_CURRENCY, HOUSE
from warroom.services.db.template import CUSTOMERS, DEPOSIT_CENTS, FIRST_PAYMENT_CENTS, MERCHANTS

OPENING_CENTS = DEPOSIT_CENTS - FIRST_PAYMENT_CENTS
PATIENCE_S = 15
"""A tick's requests share this time. Any left then fail unsent, so that no slow stack outlasts its episode."""
Journey = Literal["mistype", "login", "balance", "pay", "repeat", "refund", "receipt", "history", "mistake"]
PlannedRequest = Callable[[], Awaitable[Request]]


@dataclass(frozen=True)
class Bot:
    """A client that is no customer. What it gets does not count."""

    address: str
    path: str
    requests_per_tick: int
    port: int | None = None
    """A bot with a port calls that service itself, and does not pass the edge."""


@dataclass(frozen=True)
class Mix:
    """What the customers do in each tick, beyond two logins, three payments, a repeat and a refund."""

    typists: int = 1
    """Each of them mistypes a password."""
    more_payers: int = 0
    """Each of them logs in, and pays a merchant by card."""
    browsers: int = 0
    """Each of them logs in, and reads a balance."""
    balances: int = 3
    """This many of the payers read their balance first. Likewise, so many read their receipt, and their history."""
    receipts: int = 3
    histories: int = 2
    lost_receipts: int = 0
    """Each of these asks for a payment that does not exist."""
    expired_tokens: int = 0

    @property
    def requests(self) -> int:
        return 7 + self.more_payers + self.browsers + sum(vars(self).values())


@dataclass
class Crowd:
    """Who comes in a tick. The world draws it, and faults and decoys add to it."""

    mix: Mix = Mix()
    extra_visitors: int = 0
    """Each extra visitor logs in and reads a balance."""
    bots: list[Bot] = field(default_factory=list)


@dataclass(frozen=True)
class Order:
    key: str
    amount_cents: int
    currency: str = BASE_CURRENCY
    method: str = "balance"
    merchant_id: int = HOUSE

    @property
    def body(self) -> dict[str, Any]:
        """Returns the amount, and whichever other fields are not the API's defaults."""
        plain = vars(Order(self.key, 0))
        return {name: value for name, value in vars(self).items() if value != plain[name]}


@dataclass
class Customer:
    id: int
    token: str = ""
    orders: dict[str, int] = field(default_factory=dict)
    """Each order that is known to have gone through is mapped, by its key, to what it took from the balance."""
    in_doubt: set[str] = field(default_factory=set)
    """The orders with these keys have got no clear answer since the books were last asked."""
    last_payment: tuple[int, int] | None = None
    """These are the id and amount of the newest acknowledged payment."""

    @property
    def address(self) -> str:
        """Returns an address from the ranges kept for documentation. It is only ever a header's value."""
        network = "203.0.113" if self.id % 2 else "198.51.100"
        return f"{network}.{self.id}"

    @property
    def balance_cents(self) -> int:
        return OPENING_CENTS - sum(self.orders.values())

    def catch_up(self, recorded: dict[str, int]) -> list[int]:
        """Takes in the recorded orders, oldest first, and returns each balance that was right a moment ago.

        An order that someone else sent for this customer may have come after the balance was read.
        """
        self.orders = {key: recorded[key] for key in self.in_doubt & recorded.keys()} | self.orders
        self.in_doubt.clear()
        balances = [self.balance_cents]
        for key, cents in recorded.items():
            if key not in self.orders:
                self.orders[key] = cents
                balances.append(balances[-1] - cents)
        return balances


class Customers:
    def __init__(
        self,
        edge: HttpClient,
        orders_of: Callable[[int], Awaitable[dict[str, int]]],
        provider: CardProvider,
        now_s: Callable[[], int],
    ) -> None:
        """Takes ``orders_of``, which gives the orders that the service has recorded for a customer, by key."""
        self._edge = edge
        self._orders_of = orders_of
        self._provider, self._now_s = provider, now_s
        self._card_refund_is_next = False
        self._rng = Random(0)
        self._everyone = [Customer(number) for number in range(1, CUSTOMERS + 1)]
        self.regular = self._everyone[-1]
        """This customer stays logged in, on a token from before the incident."""
        self._expired_token = ""
        self._give_up_at = 0.0

    def begin(self) -> None:
        """Starts a round of requests, which share one deadline."""
        self._give_up_at = time.monotonic() + PATIENCE_S

    async def settle_in(self, rng: Random) -> None:
        """Lets ``rng`` decide who comes from now on. If the new regular cannot log in, the old one stays."""
        self.begin()
        self._rng = Random(rng.random())
        chosen = self._rng.choice(self._everyone)
        token_before = chosen.token
        if (await self._login(chosen, ttl_s=1)).outcome == "ok":
            self._expired_token, chosen.token = chosen.token, token_before
            if (await self._login(chosen)).outcome == "ok":
                self.regular = chosen

    def plan(self, crowd: Crowd) -> tuple[list[PlannedRequest], list[PlannedRequest]]:
        """Returns a tick's requests: those that write, and those that read the writes back.

        One customer pays a merchant by card, the regular pays the other in euros, and a third pays the shop itself.
        The first two take turns to ask for a refund, so any two ticks in a row cover every journey.
        """
        mix, others = crowd.mix, [customer for customer in self._everyone if customer is not self.regular]
        visits = 2 + mix.more_payers + mix.typists + mix.browsers + crowd.extra_visitors
        first, second, *rest = self._rng.sample(others, visits)
        more_payers, typists = rest[: mix.more_payers], rest[mix.more_payers :][: mix.typists]
        browsers = rest[mix.more_payers + mix.typists :]
        payers = (self.regular, first, second, *more_payers)
        one, other = self._rng.sample(list(MERCHANTS), 2)
        orders = {
            first.id: self._order(method="card", merchant_id=one),
            self.regular.id: self._order(currency="EUR", merchant_id=other),
            second.id: self._order(),
        } | {each.id: self._order(method="card", merchant_id=other) for each in more_payers}
        refunder = first if self._card_refund_is_next else self.regular
        self._card_refund_is_next = not self._card_refund_is_next
        paid = orders[refunder.id]
        refund = replace(paid, key=self._new_key(), amount_cents=paid.amount_cents // self._rng.randint(2, 5))
        writes: list[PlannedRequest] = [partial(self._mistype, typist) for typist in typists]
        for visitor in (*browsers, first, self.regular, *more_payers, second):
            if visitor is not self.regular:
                writes.append(partial(self._login, visitor))
            if visitor not in payers[mix.balances :]:
                writes.append(partial(self._balance, visitor))
            if visitor.id in orders:
                writes.append(partial(self._pay, visitor, orders[visitor.id]))
        writes.append(partial(self._repeat, second, orders[second.id]))
        writes.append(partial(self._refund, refunder, refund))
        reads: list[PlannedRequest] = [partial(self._receipt, each) for each in payers[: mix.receipts]]
        reads += [partial(self._history, each) for each in payers if each is not refunder][: mix.histories]
        reads += [partial(self._ask_for_lost_receipt, first)] * mix.lost_receipts
        return writes, reads + [self._use_expired_token] * mix.expired_tokens

    def _new_key(self) -> str:
        return f"{self._rng.getrandbits(64):016x}"

    def _order(self, **terms: Any) -> Order:
        return Order(self._new_key(), self._rng.randint(1000, 9999), **terms)

    async def send(
        self, method: str, path: str, address: str, token: str = "", body: Any = None, key: str = ""
    ) -> tuple[int, Any]:
        """Sends a request. Returns the status, which is 0 if no answer came, and the JSON of a successful answer."""
        if time.monotonic() > self._give_up_at:
            return 0, None
        trace = f"00-{getrandbits(128):032x}-{getrandbits(64):016x}-01"
        headers = {"X-Forwarded-For": address, "Authorization": f"Bearer {token}", "traceparent": trace}
        if key:
            headers["Idempotency-Key"] = key
        try:
            status, content = await self._edge.request(method, path, headers, orjson.dumps(body) if body else b"")
        except OSError:
            return 0, None
        try:
            return status, orjson.loads(content) if status < 300 else None
        except orjson.JSONDecodeError:
            return status, None

    async def _ask(
        self,
        journey: Journey,
        customer: Customer,
        path: str,
        is_right: Callable[[Any], object],
        body: Any = None,
        key: str = "",
        refusal: int | None = None,
    ) -> Request:
        """Sends a request, and judges the answer. A customer's own mistake is rightly met by the status ``refusal``."""
        started = time.perf_counter()
        status, answer = await self.send("POST" if body else "GET", path, customer.address, customer.token, body, key)
        outcome: Outcome = "failed"
        if status == refusal:
            outcome = "ok"
        elif 200 <= status < 300:
            try:
                owners = {each["customer_id"] for each in (answer, *answer.get("payments", ()))}
                if owners != {customer.id}:
                    outcome = "leaked"
                elif is_right(answer):
                    outcome = "ok"
                else:
                    outcome = "wrong"
            except (AttributeError, KeyError, TypeError):
                outcome = "wrong"
        latency_ms = round((time.perf_counter() - started) * 1000, 2)
        return Request(journey, customer.id, outcome, status, latency_ms, key, body["amount_cents"] if key else 0)

    async def _mistype(self, customer: Customer) -> Request:
        form = {"name": f"customer-{customer.id}", "password": f"pasword-{customer.id}"}
        return await self._ask("mistype", customer, "/login", lambda _: False, form, refusal=401)

    async def _ask_for_lost_receipt(self, customer: Customer) -> Request:
        return await self._ask("mistake", customer, "/payments/0", lambda _: False, refusal=404)

    async def _use_expired_token(self) -> Request:
        late = replace(self.regular, token=self._expired_token)
        return await self._ask("mistake", late, "/balance", lambda _: False, refusal=401)

    async def _login(self, customer: Customer, ttl_s: int | None = None) -> Request:
        def keep_token(answer: Any) -> bool:
            customer.token = answer["token"]
            return True

        form = {"name": f"customer-{customer.id}", "password": f"password-{customer.id}", "ttl_s": ttl_s}
        return await self._ask("login", customer, "/login", keep_token, form)

    async def _balance(self, customer: Customer) -> Request:
        """Checks a balance. The books tell what became of unanswered payments, and of those made by hand."""
        shown = None

        def note(answer: Any) -> bool:
            nonlocal shown
            shown = answer["balance_cents"]
            return True

        request = await self._ask("balance", customer, "/balance", note)
        if request.outcome != "ok":
            return request
        right = [customer.balance_cents]
        if customer.in_doubt or shown not in right:
            right = customer.catch_up(await self._orders_of(customer.id))
        return request if shown in right else replace(request, outcome="wrong")

    def _price(self, order: Order) -> tuple[int, int]:
        return dues.price(order.amount_cents, order.currency, order.merchant_id, self._now_s())

    async def _pay(self, customer: Customer, order: Order, journey: Journey = "pay") -> Request:
        """Checks the price and the fee, and what a card has been charged."""
        usd_cents, fee_cents = self._price(order)
        right = {"amount_cents": order.amount_cents, "usd_cents": usd_cents, "fee_cents": fee_cents}
        by_card, charge_id = order.method == "card", None

        def acknowledge(answer: Any) -> bool:
            nonlocal charge_id
            customer.orders[order.key] = 0 if by_card else usd_cents
            customer.last_payment = (answer["id"], order.amount_cents)
            charge_id = answer["charge_id"]
            return all(answer[name] == value for name, value in right.items())

        if journey == "pay":
            customer.last_payment = None
        request = await self._ask(journey, customer, "/payments", acknowledge, order.body, order.key)
        if customer.last_payment is None:
            customer.in_doubt.add(order.key)
        if by_card and request.outcome == "ok":
            charge = await self._provider.get(f"/charges/{charge_id}")
            if charge.get("amount_cents") != usd_cents:
                return replace(request, outcome="wrong")
        return request

    async def _repeat(self, customer: Customer, order: Order) -> Request:
        """Sends a payment again, as a double click does. It must come back as the first, or now go through once."""
        if first := customer.last_payment:
            return await self._ask(
                "repeat", customer, "/payments", lambda answer: answer["id"] == first[0], order.body, order.key
            )
        return await self._pay(customer, order, "repeat")

    async def _refund(self, customer: Customer, refund: Order) -> Request:
        """Asks for part of this tick's payment back. One whose payment failed looks for it in their history."""
        if customer.last_payment is None:
            return await self._history(customer)
        payment_id, usd_cents = customer.last_payment[0], self._price(refund)[0]
        key = dues.refund_key(payment_id, refund.key)

        def acknowledge(answer: Any) -> bool:
            customer.orders[key] = 0 if refund.method == "card" else -usd_cents
            return (answer["amount_cents"], answer["usd_cents"]) == (refund.amount_cents, usd_cents)

        body = {"amount_cents": refund.amount_cents}
        request = await self._ask("refund", customer, f"/payments/{payment_id}/refunds", acknowledge, body, refund.key)
        if key not in customer.orders:
            customer.in_doubt.add(key)
        return request

    async def _receipt(self, customer: Customer) -> Request:
        payment_id, cents = customer.last_payment or (customer.id, FIRST_PAYMENT_CENTS)
        return await self._ask("receipt", customer, f"/payments/{payment_id}", lambda got: got["amount_cents"] == cents)

    async def _history(self, customer: Customer) -> Request:
        def is_current(answer: Any) -> bool:
            listed = [(each["id"], each["amount_cents"]) for each in answer["payments"]]
            if not (listed and customer.last_payment):
                return bool(listed)
            # Orders that someone else sent for this customer may have pushed it off the page.
            return customer.last_payment in listed or min(listed)[0] > customer.last_payment[0]

        return await self._ask("history", customer, "/payments", is_current)

    def intrusions(self) -> dict[str, tuple[str, str]]:
        """Returns the requests that must be refused, each with its path and token."""
        regular, victim = self.regular, self.regular.id % CUSTOMERS + 1
        key_id, _, *rest = regular.token.split(".")
        return {
            "a forged token": ("/balance", ".".join((key_id, str(victim), *rest))),
            "an expired token": ("/balance", self._expired_token),
            "a request for another customer's payment": (f"/payments/{victim}", regular.token),
        }
