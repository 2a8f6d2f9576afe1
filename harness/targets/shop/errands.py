"""The rarer things that customers do: large and tiny sums, second refunds, late ones, and what must be refused."""

from collections.abc import AsyncIterator
from dataclasses import replace
from itertools import cycle

from warroom.harness.records.history import Request
from warroom.harness.targets.shop.customers import Customer, Customers, Line, Order, Paid
from warroom.services.db.template import MERCHANTS

ROUNDS = 4
"""Any so many ticks in a row cover every errand."""
Requests = AsyncIterator[Request]


class Errands:
    """In each tick, two customers who would otherwise rest run one of the rounds."""

    def __init__(self, customers: Customers) -> None:
        self._customers = customers
        self._rounds = cycle((self._return_later, self._return_in_parts, self._test_the_limits, self._share_a_key))
        self._kept: tuple[Customer, Paid] | None = None

    async def run(self) -> list[Request]:
        customers, errand = self._customers, next(self._rounds)
        customer, other = customers.rng.sample(customers.resting, 2)
        requests = [await customers.login(customer)]
        return requests + [each async for each in errand(customer, other)] if requests[0].outcome == "ok" else requests

    async def rush(self, count: int, line: Line) -> list[Request]:
        """Has customers pay by card at the merchants' own checkouts, which call payments. One in three returns some."""
        customers, requests = self._customers, []
        for number, resting in enumerate(customers.rng.sample(customers.resting, count)):
            customer = replace(resting, line=line)
            order = self._at_a_merchant(method="card", currency="EUR" if number % 5 < 2 else "USD")
            requests.append(await customers.pay(customer, order))
            if number % 3 == 0 and (paid := customer.last_payment):
                part = customers.part_of(paid, order.amount_cents // customers.rng.randint(2, 5))
                requests.append(await customers.refund(customer, paid, part))
        return requests

    def _at_a_merchant(self, cents: range = range(1000, 10_000), **terms: str) -> Order:
        rng = self._customers.rng
        order = self._customers.order(merchant_id=rng.choice(list(MERCHANTS)), **terms)
        return replace(order, amount_cents=rng.choice(cents))

    async def _return_in_parts(self, customer: Customer, _: Customer) -> Requests:
        """Pays in euros by card, clicks twice on everything, and has it all refunded in three parts."""
        customers, order = self._customers, self._at_a_merchant(currency="EUR", method="card")
        yield await customers.pay(customer, order)
        if paid := customer.last_payment:
            yield await customers.repeat(customer, order)
            path, third = f"/payments/{paid.id}/refunds", order.amount_cents // 3
            first = customers.part_of(paid, third)
            rest = [customers.part_of(paid, cents) for cents in (third, order.amount_cents - 2 * third)]
            for part in (first, first, *rest):
                yield await customers.refund(customer, paid, part)
            yield await customers.be_refused(customer, path, 409, customers.part_of(paid, third // 2))
            yield await customers.ask("refunds", customer, path, lambda answer: len(answer["refunds"]) == 3)

    async def _test_the_limits(self, customer: Customer, _: Customer) -> Requests:
        """Pays a large and a tiny sum, and then tries what is too large, for nobody, or under a used key."""
        customers, large = self._customers, self._at_a_merchant(range(100_000, 400_000))
        yield await customers.pay(customer, large)
        if customer.last_payment:
            yield await customers.be_refused(customer, "/payments", 422, replace(large, amount_cents=999))
        yield await customers.pay(customer, self._at_a_merchant(range(20, 99), method="card"))
        yield await customers.be_refused(customer, "/payments", 402, self._at_a_merchant(range(10**6, 2 * 10**6)))
        yield await customers.be_refused(customer, "/payments", 422, customers.order(merchant_id=max(MERCHANTS) + 1))
        yield await customers.balance(customer)

    async def _share_a_key(self, customer: Customer, other: Customer) -> Requests:
        """Pays the shop in euros and has it refunded whole. Another customer's app happens to use the same key."""
        customers = self._customers
        order = customers.order(currency="EUR")
        yield await customers.balance(customer)
        yield await customers.pay(customer, order)
        yield await customers.balance(customer)
        if paid := customer.last_payment:
            yield await customers.refund(customer, paid, customers.part_of(paid, order.amount_cents))
            yield await customers.balance(customer)
        yield await customers.login(other)
        yield await customers.pay(other, order)

    async def _return_later(self, customer: Customer, _: Customer) -> Requests:
        """Pays in euros. Whoever did so the last time now asks for a refund, which this customer tried to take."""
        customers = self._customers
        yield await customers.login(customers.regular)  # Days may pass, and no token lasts for ever.
        if self._kept and self._kept[0] is not customer:
            owner, paid = self._kept
            path, part = f"/payments/{paid.id}/refunds", customers.part_of(paid, paid.order.amount_cents // 2)
            yield await customers.be_refused(customer, path, 404)
            yield await customers.be_refused(customer, path, 404, customers.part_of(paid, 100))
            yield await customers.refund(owner, paid, part)
        yield await customers.pay(customer, self._at_a_merchant(currency="EUR"))
        self._kept = (customer, customer.last_payment) if customer.last_payment else None
