"""Requests that overlap, in an order that the harness chooses and no clock.

One request pauses before a chosen call. A second then runs until it ends or waits for a lock, and the first goes on.
Both go straight to payments, so that no time limit of the gateway can run out meanwhile.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from warroom.harness.records.history import Request
from warroom.harness.targets.shop import dues
from warroom.harness.targets.shop.customers import Customer, Customers, Line
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.services.common import pauses

KINDS = (
    "a payment sent twice",
    "two payments",
    "a balance read during a payment",
    "a payment during a balance read",
    "a refund sent twice",
    "two refunds",
    "a balance read during a refund",
    "a worker's turn during a payment",
)
MOST_CALLS = 20
"""No request of any release makes more calls."""
_POLL_S = 0.002
_BLOCKED = """SELECT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock'
    AND cardinality(pg_blocking_pids(pid)) > 0)"""

Send = Callable[[Customer], Coroutine[Any, Any, Request]]


class Races:
    def __init__(self, stack: Stack, customers: Customers, work: Callable[[], Awaitable[None]]) -> None:
        """Takes ``work``, which gives the workers a turn."""
        self._stack, self._customers, self._work = stack, customers, work

    async def one(self) -> list[Request]:
        """Plays a race whose kind and switch point the seed draws."""
        rng = self._customers.rng
        return (await self._play(rng.choice(KINDS), rng.randrange(MOST_CALLS // 2)))[0]

    async def sweep(self, kinds: Sequence[str]) -> list[Request]:
        """Plays each of these kinds at every switch point."""
        requests = []
        for kind in kinds:
            self._customers.begin()
            for calls in range(1, MOST_CALLS):
                played, paused = await self._play(kind, calls)
                requests += played
                if not paused:
                    break
            await self._work()  # Or the queue would hold more than one turn can settle.
        return requests

    async def _play(self, kind: str, calls: int) -> tuple[list[Request], bool]:
        """Returns the requests of one race, and whether the first had so many calls to make."""
        customers, instances = self._customers, self._stack.routed(ServiceName.PAYMENTS)
        if not instances:
            return [], False
        visitor = customers.rng.choice(customers.resting)
        race = _Race(self._stack, instances[0].name, instances[0].port, visitor, calls)
        pay, other_pay = (partial(customers.pay, order=customers.order()) for _ in range(2))
        glance = partial(customers.ask, "balance", path="/balance", is_right=bool)  # Either sum is right meanwhile.
        if "refund" in kind:
            requests = [await pay(race.second)]
            if not (paid := race.second.last_payment):
                return requests, False
            parts = [customers.part_of(paid, paid.order.amount_cents * 2 // 3) for _ in range(2)]
            refund, other_refund = (partial(customers.refund, paid=paid, part=part) for part in parts)
            refund_keys = [dues.refund_key(paid.id, part.key) for part in parts]

        match kind:
            case "a payment sent twice":
                requests = await race.run(pay, pay)
                if race.first.last_payment != race.second.last_payment:
                    requests = [_as_wrong(each) for each in requests]
            case "two payments":
                requests = [await customers.balance(race.second), *await race.run(pay, other_pay)]
            case "a balance read during a payment":
                requests = await race.run(pay, glance)
            case "a payment during a balance read":
                requests = [await other_pay(race.second), *await race.run(glance, pay)]  # The first empties the cache.
            case "a refund sent twice":
                requests += await race.run(refund, refund)
            case "two refunds":
                requests += _only_one(await race.run(refund, other_refund))
                for key in refund_keys:  # If both went through, the handbook says what each is worth.
                    visitor.doubt(key)
            case "a balance read during a refund":
                requests += await race.run(refund, glance)
            case _:
                requests = await race.run(pay, None, self._work)
        return [*requests, await customers.balance(race.second)], race.paused


def _as_wrong(request: Request) -> Request:
    return replace(request, outcome="wrong") if request.outcome == "ok" else request


def _only_one(refunds: list[Request]) -> list[Request]:
    """Judges two refunds of which the payment covers only one."""
    if sorted(each.status for each in refunds) == [201, 409]:
        return [replace(each, outcome="ok") if each.status == 409 else each for each in refunds]
    return [_as_wrong(each) for each in refunds]


class _Race:
    """One customer on two devices, which share what the customer knows of their orders."""

    def __init__(self, stack: Stack, instance: str, port: int, customer: Customer, calls: int) -> None:
        self._stack, self._instance, self._http = stack, instance, stack.http(port)
        self.first = replace(customer, line=Line(self._http, {pauses.HEADER: str(calls)}))
        self.second = replace(customer, line=Line(self._http, {pauses.HEADER: str(pauses.NEVER)}))
        self.paused = False

    async def run(
        self, first: Send, second: Send | None, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> list[Request]:
        """Runs the second request, or else ``meanwhile``, while the first is paused."""
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(first(self.first))]
            self.paused = await self._ask("GET") == b"true"
            if second:
                tasks.append(group.create_task(second(self.second)))
                while self.paused and not (await asyncio.wait(tasks[1:], timeout=_POLL_S))[0]:
                    if await self._is_blocked():
                        break
            if meanwhile:
                await meanwhile()
            if self.paused:
                await self._ask("POST")
        return [task.result() for task in tasks]

    async def _ask(self, method: str) -> bytes:
        with contextlib.suppress(OSError):  # The requests themselves will show that payments is down.
            return (await self._http.request(method, pauses.PATH)).body
        return b""

    async def _is_blocked(self) -> bool:
        with contextlib.suppress(*UNREACHABLE):
            return bool(await self._stack.database.ask(_BLOCKED, self._instance))
        return True
