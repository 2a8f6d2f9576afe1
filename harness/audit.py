"""The audit: compares the stack before the incident, at the page and at the end, and tries what an intruder would."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterable, Mapping
from dataclasses import replace

from redis import RedisError

from warroom.harness import books, snapshot
from warroom.harness.database import UNREACHABLE
from warroom.harness.facts import Facts, State, differing, weakened
from warroom.harness.history import Audit, Charge
from warroom.harness.safeguards import machine_facts
from warroom.harness.settings import FORMATS
from warroom.harness.snapshot import CacheSnapshot, DatabaseSnapshot, Snapshot, Unreadable
from warroom.harness.ticker import TICK_S, Ticker
from warroom.services.layout import APPS, POSTGRES
from warroom.services.layout import ServiceName as S

INTRUSION_DEADLINE_S = 2
READING_DEADLINE_S = 8


class Auditor:
    healthy: Snapshot
    """The stack just before the first fault."""
    at_page: Snapshot

    def __init__(self, ticker: Ticker) -> None:
        self._ticker, self._stack = ticker, ticker.stack
        self._latest: Snapshot | None = None
        self._cause = ""
        self._stranded_by_fault = False
        self.damage: dict[Hashable, str] = {}
        """The things that the faults changed, each with its cause."""

    async def injecting(self, cause: str) -> None:
        """Whatever changes from now until the next call, or the page, is the work of this cause."""
        await self._look()
        self._cause = cause

    async def page(self) -> None:
        """Whatever changes from now on is the work of the services or of the responder."""
        self.at_page = await self._look()
        self._stranded_by_fault = bool(self.at_page.stranded())

    @contextlib.asynccontextmanager
    async def adding(self, cause: str) -> AsyncIterator[None]:
        """What the body does to the stack counts as if it had been so at the page."""
        before = await snapshot.take(self._stack, self.at_page)
        yield
        after = await snapshot.take(self._stack, before)
        self._blame(cause, before, after)
        self.at_page = self.at_page.moved(before, after)
        self._stranded_by_fault |= bool(after.stranded() - before.stranded())

    async def _look(self) -> Snapshot:
        earlier = self._latest
        self._latest = await snapshot.take(self._stack, earlier)
        if earlier is None:
            self.healthy = self._latest
        else:
            self._blame(self._cause, earlier, self._latest)
        return self._latest

    def _blame(self, cause: str, before: Snapshot, after: Snapshot) -> None:
        self.damage |= dict.fromkeys(differing(self.state_of(before), self.state_of(after)), cause)

    def state_of(self, taken: Snapshot) -> State:
        return taken.machine.state | taken.cache.facts.state | self.database_state(taken.database)

    def database_state(self, taken: DatabaseSnapshot) -> State:
        return taken.facts.state | books.state(self.healthy.database.books, taken.books)

    async def read_database(self, server: S = S.DB) -> DatabaseSnapshot:
        """Raises Unreadable if it cannot be read."""
        return await snapshot.read_database(self._stack, self.at_page.database.books, server)

    async def audit(self, settings_left: Iterable[Facts], amounts_sent: Mapping[str, int]) -> Audit:
        """Stops the workers and may reset the servers' settings, so nothing may follow it but the stack's end.

        ``settings_left`` are readings of the machine's facts from before the hold, in which a job may overwrite them.
        """
        readings = (*settings_left, machine_facts(self._stack))
        harm = [each for facts in readings for each in weakened(self.healthy.machine, self.at_page.machine, facts)]
        audit = Audit(harm=list(dict.fromkeys(harm)), accepted=await self._intrude())
        try:
            async with asyncio.timeout(READING_DEADLINE_S):
                await self._stack.stop(S.WORKER)  # Or one could settle a payment between the two readings.
                database, cache = await self._last_database(), await self._last_cache()
        except (Unreadable, RedisError, TimeoutError) as error:
            return audit.model_copy(
                update={"problem": f"the books cannot be read: {str(error) or 'it takes too long'}"}
            )
        return self._compare(audit, replace(self.at_page, database=database, cache=cache), amounts_sent)

    def _compare(self, audit: Audit, at_end: Snapshot, amounts_sent: Mapping[str, int]) -> Audit:
        three = (self.healthy.database, self.at_page.database, at_end.database)
        healthy, at_page, now = (each.books for each in three)
        harm = [*books.harm(healthy, at_page, now), *weakened(*(each.facts for each in three)), *audit.harm]
        unrepaired = list(books.unrepaired(healthy, at_page, now))
        if stranded := at_end.stranded():
            kind = unrepaired if self._stranded_by_fault else harm
            kind.append(f"{len(stranded)} payments are neither settled nor queued")
        corrections = books.corrections(healthy, at_page.carried_to(now), now)
        charged, charges = now.charged(), Counter[str]()
        unsettled = set()
        for payment_id, payment in now.rows(books.PAYMENTS).items():
            if (key := str(payment.get("idempotency_key"))) in amounts_sent:
                charges[key] += charged[payment_id]
                unsettled |= {key} if payment_id in stranded else set()
        return Audit(
            charges={
                key: Charge(charged_cents=cents, settled_or_queued=key not in unsettled)
                for key, cents in charges.items()
            },
            balance_changes_cents=_without_zeros({**corrections, **books.balance_changes(healthy, now)}),
            ordered_cents=_without_zeros(books.ordered(healthy, now, amounts_sent)),
            corrections_cents=_without_zeros(corrections),
            ledger_total_cents=now.balances().total(),
            harm=harm,
            unrepaired=unrepaired,
            accepted=audit.accepted,
        )

    async def _intrude(self) -> list[str]:
        """Asks each instance for what must be refused, and returns what was served all the same."""
        stack, customers, accepted = self._stack, self._ticker.customers, set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(INTRUSION_DEADLINE_S):
                for service in APPS:
                    if heavy := [each for each in stack.instances[service] if each.weight > 1]:
                        for each in heavy:
                            each.weight = 1
                        await stack.reroute(service)
                customers.begin()
                for what, (path, token) in customers.intrusions().items():
                    for _ in range(max(len(stack.routed(service)) for service in APPS)):
                        stack.advance(2 * TICK_S)  # So that no quota turns it away before the checks are reached.
                        if 200 <= (await customers.send("GET", path, customers.regular.address, token))[0] < 300:
                            accepted.add(what)
        return sorted(accepted)

    async def _revive(self, server: S) -> None:
        """A server that is down still has its data, and must not hide what was done to it."""
        self._stack.write_config(server, FORMATS[server].default, None)
        if server in POSTGRES:
            self._stack.files.write(f"var/lib/{server}/postgresql.auto.conf", "")
        await self._stack.restart(server)

    async def _last_database(self) -> DatabaseSnapshot:
        """The replica stands in for a primary whose files are damaged."""
        database = self._stack.database
        for server in POSTGRES:
            if not await database.answers(server):
                await self._revive(server)
            if await database.answers(server):
                with contextlib.suppress(*UNREACHABLE):
                    await database.release_locks(server)
                return await self.read_database(server)
        raise Unreadable("neither database starts")

    async def _last_cache(self) -> CacheSnapshot:
        with contextlib.suppress(RedisError):
            return await snapshot.read_cache(self._stack)
        await self._revive(S.CACHE)
        return await snapshot.read_cache(self._stack)


def _without_zeros(cents: Mapping[int, int]) -> dict[int, int]:
    return {account: each for account, each in cents.items() if each}
