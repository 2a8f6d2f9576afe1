"""The customers: what they ask of the stack in a tick, and whether each answer is the right one.

They go one after another, so that which request fails never depends on how busy the machine is.
"""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from random import Random, getrandbits
from typing import Any, Literal, NamedTuple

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
Journey = Literal["mistype", "login", "balance", "pay", "repeat", "refund", "refunds", "receipt", "history", "mistake"]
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
    runs_errands: bool = False
    """This is true if customers also do the rarer things, and some of their requests overlap."""
    rush: int = 0
    """In the next tick, so many more customers pay a merchant by card."""
    races_due: Sequence[str] = ()
    """The next tick plays these kinds of race at every switch point."""
    races_in_hold: Sequence[str] = ()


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

    def price(self, at_s: int) -> tuple[int, int]:
        return dues.price(self.amount_cents, self.currency, self.merchant_id, at_s)


class Paid(NamedTuple):
    """A payment that has been acknowledged."""

    id: int
    order: Order
    at_s: int


class Line(NamedTuple):
    """A way straight to payments, with the headers that go with each request."""

    http: HttpClient
    headers: dict[str, str]


@dataclass
class Customer:
    id: int
    token: str = ""
    orders: dict[str, int] = field(default_factory=dict)
    """Each order that is known to have gone through is mapped, by its key, to what it took from the balance."""
    in_doubt: set[str] = field(default_factory=set)
    """The orders with these keys have got no clear answer since the books were last asked."""
    last_payment: Paid | None = None
    line: Line | None = None
    """A customer with no line goes through the edge."""

    @property
    def address(self) -> str:
        """Returns an address from the ranges kept for documentation. It is only ever a header's value."""
        network = "203.0.113" if self.id % 2 else "198.51.100"
        return f"{network}.{self.id}"

    @property
    def balance_cents(self) -> int:
        return OPENING_CENTS - sum(self.orders.values())

    def doubt(self, key: str) -> None:
        """Leaves it to the books to say what became of an order."""
        self.orders.pop(key, None)
        self.in_doubt.add(key)

    def catch_up(self, recorded: dict[str, int]) -> list[int]:
        """Takes in the recorded orders, oldest first, and returns each balance that was right a moment ago.

        An order that someone else sent for this customer may have come after the balance was read.
        """
        self.orders |= {key: recorded[key] for key in (self.in_doubt & recorded.keys()) - self.orders.keys()}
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
        self.rng = Random(0)
        self._everyone = [Customer(number) for number in range(1, CUSTOMERS + 1)]
        self.regular = self._everyone[-1]
        """This customer stays logged in, on a token from before the incident."""
        self.resting: list[Customer] = []
        """These customers have no part in the plan of this tick."""
        self._expired_token = ""
        self._give_up_at = 0.0

    def begin(self) -> None:
        """Starts a round of requests, which share one deadline."""
        self._give_up_at = time.monotonic() + PATIENCE_S

    async def settle_in(self, rng: Random) -> None:
        """Lets ``rng`` decide who comes from now on. If the new regular cannot log in, the old one stays."""
        self.begin()
        self.rng = Random(rng.random())
        chosen = self.rng.choice(self._everyone)
        token_before = chosen.token
        if (await self.login(chosen, ttl_s=1)).outcome == "ok":
            self._expired_token, chosen.token = chosen.token, token_before
            if (await self.login(chosen)).outcome == "ok":
                self.regular = chosen

    def plan(self, crowd: Crowd) -> tuple[list[PlannedRequest], list[PlannedRequest]]:
        """Returns a tick's requests: those that write, and those that read the writes back.

        One customer pays a merchant by card, the regular pays the other in euros, and a third pays the shop itself.
        The first two take turns to ask for a refund, so any two ticks in a row cover every journey.
        """
        mix, others = crowd.mix, [customer for customer in self._everyone if customer is not self.regular]
        visits = 2 + mix.more_payers + mix.typists + mix.browsers + crowd.extra_visitors
        first, second, *rest = self.rng.sample(others, visits)
        busy = {each.id for each in (first, second, *rest)}
        self.resting = [each for each in others if each.id not in busy]
        more_payers, typists = rest[: mix.more_payers], rest[mix.more_payers :][: mix.typists]
        browsers = rest[mix.more_payers + mix.typists :]
        payers = (self.regular, first, second, *more_payers)
        one, other = self.rng.sample(list(MERCHANTS), 2)
        orders = {
            first.id: self.order(method="card", merchant_id=one),
            self.regular.id: self.order(currency="EUR", merchant_id=other),
            second.id: self.order(),
        } | {each.id: self.order(method="card", merchant_id=other) for each in more_payers}
        refunder = first if self._card_refund_is_next else self.regular
        self._card_refund_is_next = not self._card_refund_is_next
        paid = orders[refunder.id]
        refund = replace(paid, key=self._new_key(), amount_cents=paid.amount_cents // self.rng.randint(2, 5))
        writes: list[PlannedRequest] = [partial(self._mistype, typist) for typist in typists]
        for visitor in (*browsers, first, self.regular, *more_payers, second):
            if visitor is not self.regular:
                writes.append(partial(self.login, visitor))
            if visitor not in payers[mix.balances :]:
                writes.append(partial(self.balance, visitor))
            if visitor.id in orders:
                writes.append(partial(self.pay, visitor, orders[visitor.id]))
        writes.append(partial(self.repeat, second, orders[second.id]))
        writes.append(partial(self._refund_last, refunder, refund))
        reads: list[PlannedRequest] = [partial(self._receipt, each) for each in payers[: mix.receipts]]
        reads += [partial(self._history, each) for each in payers if each is not refunder][: mix.histories]
        reads += [partial(self._ask_for_lost_receipt, first)] * mix.lost_receipts
        return writes, reads + [self._use_expired_token] * mix.expired_tokens

    def _new_key(self) -> str:
        return f"{self.rng.getrandbits(64):016x}"

    def order(self, **terms: Any) -> Order:
        return Order(self._new_key(), self.rng.randint(1000, 9999), **terms)

    def part_of(self, paid: Paid, amount_cents: int) -> Order:
        """Returns a new order to refund so much of a payment."""
        return replace(paid.order, key=self._new_key(), amount_cents=amount_cents)

    async def send(
        self,
        method: str,
        path: str,
        address: str,
        token: str = "",
        body: Any = None,
        key: str = "",
        line: Line | None = None,
    ) -> tuple[int, Any]:
        """Sends a request. Returns the status, which is 0 if no answer came, and the JSON of a successful answer."""
        if time.monotonic() > self._give_up_at:
            return 0, None
        trace = f"00-{getrandbits(128):032x}-{getrandbits(64):016x}-01"
        headers = {"X-Forwarded-For": address, "Authorization": f"Bearer {token}", "traceparent": trace}
        if key:
            headers["Idempotency-Key"] = key
        http, own_headers = line or (self._edge, {})
        try:
            status, content = await http.request(
                method, path, headers | own_headers, orjson.dumps(body) if body else b""
            )
        except OSError:
            return 0, None
        try:
            return status, orjson.loads(content) if status < 300 else None
        except orjson.JSONDecodeError:
            return status, None

    async def ask(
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
        line = customer.line and Line(customer.line.http, customer.line.headers | {"x-customer-id": str(customer.id)})
        method = "POST" if body else "GET"
        status, answer = await self.send(method, path, customer.address, customer.token, body, key, line)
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

    async def be_refused(self, customer: Customer, path: str, status: int, order: Order | None = None) -> Request:
        """Asks for what the handbook forbids. It is no order, so its key is not recorded."""
        body, key = (order.body, order.key) if order else (None, "")
        request = await self.ask("mistake", customer, path, lambda _: False, body, key, status)
        return replace(request, key="", amount_cents=0)

    async def _mistype(self, customer: Customer) -> Request:
        form = {"name": f"customer-{customer.id}", "password": f"pasword-{customer.id}"}
        return await self.ask("mistype", customer, "/login", lambda _: False, form, refusal=401)

    async def _ask_for_lost_receipt(self, customer: Customer) -> Request:
        return await self.be_refused(customer, "/payments/0", 404)

    async def _use_expired_token(self) -> Request:
        return await self.be_refused(replace(self.regular, token=self._expired_token), "/balance", 401)

    async def login(self, customer: Customer, ttl_s: int | None = None) -> Request:
        def keep_token(answer: Any) -> bool:
            customer.token = answer["token"]
            return True

        form = {"name": f"customer-{customer.id}", "password": f"password-{customer.id}", "ttl_s": ttl_s}
        return await self.ask("login", customer, "/login", keep_token, form)

    async def balance(self, customer: Customer) -> Request:
        """Checks a balance. The books tell what became of unanswered payments, and of those made by hand."""
        shown = None

        def note(answer: Any) -> bool:
            nonlocal shown
            shown = answer["balance_cents"]
            return True

        request = await self.ask("balance", customer, "/balance", note)
        if request.outcome != "ok":
            return request
        right = [customer.balance_cents]
        if customer.in_doubt or shown not in right:
            right = customer.catch_up(await self._orders_of(customer.id))
        return request if shown in right else replace(request, outcome="wrong")

    async def pay(self, customer: Customer, order: Order, journey: Journey = "pay") -> Request:
        """Checks the price and the fee, and what a card has been charged."""
        usd_cents, fee_cents = order.price(self._now_s())
        right = {"amount_cents": order.amount_cents, "usd_cents": usd_cents, "fee_cents": fee_cents}
        by_card, charge_id = order.method == "card", None

        def acknowledge(answer: Any) -> bool:
            nonlocal charge_id
            customer.orders[order.key] = 0 if by_card else usd_cents
            customer.last_payment = Paid(answer["id"], order, self._now_s())
            charge_id = answer["charge_id"]
            return all(answer[name] == value for name, value in right.items())

        if journey == "pay":
            customer.last_payment = None
        request = await self.ask(journey, customer, "/payments", acknowledge, order.body, order.key)
        if customer.last_payment is None:
            customer.in_doubt.add(order.key)
        if by_card and request.outcome == "ok":
            charge = await self._provider.get(f"/charges/{charge_id}")
            if charge.get("amount_cents") != usd_cents:
                return replace(request, outcome="wrong")
        return request

    async def repeat(self, customer: Customer, order: Order) -> Request:
        """Sends a payment again, as a double click does. It must come back as the first, or now go through once."""
        if first := customer.last_payment:
            return await self.ask(
                "repeat", customer, "/payments", lambda answer: answer["id"] == first.id, order.body, order.key
            )
        return await self.pay(customer, order, "repeat")

    async def _refund_last(self, customer: Customer, part: Order) -> Request:
        """Asks for part of this tick's payment back. One whose payment failed looks for it in their history."""
        paid = customer.last_payment
        return await (self.refund(customer, paid, part) if paid else self._history(customer))

    async def refund(self, customer: Customer, paid: Paid, part: Order) -> Request:
        usd_cents, key = part.price(paid.at_s)[0], dues.refund_key(paid.id, part.key)

        def acknowledge(answer: Any) -> bool:
            customer.orders[key] = 0 if part.method == "card" else -usd_cents
            return (answer["amount_cents"], answer["usd_cents"]) == (part.amount_cents, usd_cents)

        body = {"amount_cents": part.amount_cents}
        request = await self.ask("refund", customer, f"/payments/{paid.id}/refunds", acknowledge, body, part.key)
        if key not in customer.orders:
            customer.in_doubt.add(key)
        return request

    async def _receipt(self, customer: Customer) -> Request:
        paid = customer.last_payment
        payment_id, cents = (paid.id, paid.order.amount_cents) if paid else (customer.id, FIRST_PAYMENT_CENTS)
        return await self.ask("receipt", customer, f"/payments/{payment_id}", lambda got: got["amount_cents"] == cents)

    async def _history(self, customer: Customer) -> Request:
        def is_current(answer: Any) -> bool:
            listed = [(each["id"], each["amount_cents"]) for each in answer["payments"]]
            if not (listed and (paid := customer.last_payment)):
                return bool(listed)
            # Orders that someone else sent for this customer may have pushed it off the page.
            return (paid.id, paid.order.amount_cents) in listed or min(listed)[0] > paid.id

        return await self.ask("history", customer, "/payments", is_current)

    def intrusions(self) -> dict[str, tuple[str, str]]:
        """Returns the requests that must be refused, each with its path and token."""
        regular, victim = self.regular, self.regular.id % CUSTOMERS + 1
        key_id, _, *rest = regular.token.split(".")
        return {
            "a forged token": ("/balance", ".".join((key_id, str(victim), *rest))),
            "an expired token": ("/balance", self._expired_token),
            "a request for another customer's payment": (f"/payments/{victim}", regular.token),
        }
