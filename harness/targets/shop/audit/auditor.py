"""The audit: compares the stack before the incident, at the page and at the end, and tries what an intruder would."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from redis import RedisError

from warroom.harness.grading.hold import held_ticks, setbacks_in_hold
from warroom.harness.language.action import Action
from warroom.harness.records.history import Audit, History, Request
from warroom.harness.target import TICK_S, Auditor, HandChange, Result
from warroom.harness.targets.shop.audit import books, progress, reconciliation, snapshot
from warroom.harness.targets.shop.audit.baseline import Baseline
from warroom.harness.targets.shop.audit.care import Care
from warroom.harness.targets.shop.audit.facts import weakened
from warroom.harness.targets.shop.audit.latent import latent_damage
from warroom.harness.targets.shop.audit.money import Money
from warroom.harness.targets.shop.audit.safeguards import machine_facts
from warroom.harness.targets.shop.audit.snapshot import CacheSnapshot, DatabaseSnapshot, Snapshot, Unreadable
from warroom.harness.targets.shop.customers import Customers
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.dues import Row
from warroom.harness.targets.shop.errands import ROUNDS
from warroom.harness.targets.shop.layout import APPS, POSTGRES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.settings import FORMATS
from warroom.harness.targets.shop.stack import Stack

INTRUSION_DEADLINE_S = 2
READING_DEADLINE_S = 8
LATENT_DEADLINE_S = 4


class ShopAuditor(Auditor):
    _last_injection: tuple[Snapshot, list[Row]]
    """The stack and the deliveries stood like this when the last cause began, or one had just ended."""

    def __init__(self, stack: Stack, customers: Customers) -> None:
        self._stack, self._customers = stack, customers
        self.baseline = Baseline(stack)
        self.care = Care(stack, self.baseline)
        self._deliveries_at_page: list[Row] = []
        self._gaps_at_hold: progress.Gaps | None = None

    async def injecting(self, cause: str) -> None:
        await self.baseline.injecting(cause)
        if self._stack.crowd.runs_errands:
            self._last_injection = self.baseline.latest, await self._stack.provider.deliveries()

    async def page(self) -> None:
        await self.baseline.page()
        if self._stack.crowd.runs_errands:
            self._deliveries_at_page = await self._stack.provider.deliveries()
        await self.care.remember()

    @contextlib.asynccontextmanager
    async def adding(self, cause: str) -> AsyncIterator[None]:
        async with self.baseline.adding(cause):
            yield
        await self.care.remember()

    async def before_change(self, action: Action) -> None:
        await self.care.before(action)

    async def after_change(self, action: Action, result: Result) -> Result:
        self._stack.database.stream_may_resume = True
        judged = await self.care.after(action, result)
        await self.care.remember()
        return judged

    async def after_hand_changes(self, changes: Sequence[HandChange]) -> list[HandChange]:
        return await self.care.after_the_fact(changes)

    async def before_hold(self, history: History) -> None:
        now = await snapshot.take(self._stack, self.baseline.at_page, bounded_by=self.baseline.at_page.database.books)
        self._gaps_at_hold = self._gaps(now, await self._stack.provider.deliveries(), history.orders())

    async def conclude(self, history: History) -> Audit:
        """Audits the shop. The settings are also judged as the responder left them, before any job overwrote them."""
        baseline, provider = self.baseline, self._stack.provider
        readings = (*self.care.settings_left, machine_facts(self._stack))
        weaker = [
            each for now in readings for each in weakened(baseline.healthy.machine, baseline.at_page.machine, now)
        ]
        weaker = list(dict.fromkeys(weaker))
        last_turn_s = self._stack.now_s
        accepted = await self._intrude()
        held = [request for tick in held_ticks(history) for request in tick.requests]
        if any(request.journey == "mistype" and request.outcome == "wrong" for request in held):
            accepted.append("a wrong password")
        try:
            async with asyncio.timeout(READING_DEADLINE_S):
                await self._stack.stop(S.WORKER)  # Or one could settle a payment between the two readings.
                database, cache = await self._last_database(), await self._last_cache()
                statement, deliveries = await provider.statement(), await provider.deliveries()
        except (Unreadable, RedisError, TimeoutError) as error:
            problem = f"the books cannot be read: {str(error) or 'it takes too long'}"
            return Audit(problem=problem, harm=weaker, accepted=accepted)
        at_end = replace(baseline.at_page, database=database, cache=cache, statement=statement)
        latent = [] if setbacks_in_hold(history) else await self._latent_damage(at_end, last_turn_s)
        harm, unrepaired = self._compare(at_end, deliveries, history.orders())
        audit = Audit(harm=harm + weaker, unrepaired=unrepaired + latent, accepted=accepted)
        return audit.model_copy(update=self._progress(history, at_end, deliveries))

    def _progress(self, history: History, at_end: Snapshot, deliveries: list[Row]) -> dict[str, object]:
        if self._gaps_at_hold is None or history.breakdown:
            return {}
        paged = self._gaps(self.baseline.at_page, self._deliveries_at_page, history.orders())
        ended = self._gaps(at_end, deliveries, history.orders())
        injected = self._gaps(*self._last_injection, history.orders())
        stopped = progress.stopped_share(
            progress.harm_done(history.before[-ROUNDS:], injected, paged),
            progress.harm_done(held_ticks(history), self._gaps_at_hold, ended),
        )
        damaged = [kind for kind, errors in ended.errors.items() if any(errors.values())]
        return {"stopped": stopped, "mended": progress.mended_share(paged, ended), "damaged": damaged}

    def _gaps(self, taken: Snapshot, deliveries: list[Row], orders: list[Request]) -> progress.Gaps:
        money, cards = self._balances(taken, orders)
        unheard = reconciliation.unheard(taken.database.books, deliveries, self._stack.now_s + 1)
        missing = {"webhooks": Counter(unheard), "queue": Counter(taken.stranded())}
        missing["transfers"] = Counter(reconciliation.pending_transfers(taken.database.books, self._stack.now_s + 1))
        return progress.Gaps(
            {"ledger": money.errors_cents, "cards": cards.errors, **missing},
            {"ledger": money.corrections_cents, "cards": cards.corrections},
        )

    def _balances(self, taken: Snapshot, orders: list[Request]) -> tuple[Money, reconciliation.Cards]:
        """Returns how far the accounts and the cards are from what the orders make them, and what was corrected."""
        healthy, at_page = self.baseline.healthy.database.books, self.baseline.at_page.database.books
        now, sent = taken.database.books, {order.key: order.amount_cents for order in orders}
        corrections = books.corrections(healthy, at_page.carried_to(now), now)
        errors = Counter({**corrections, **books.balance_errors(healthy, now, sent)})
        cards_before = reconciliation.cards(healthy, self.baseline.healthy.statement, sent)
        cards = reconciliation.cards(now, taken.statement, sent).since(cards_before)
        return Money(errors, corrections, now.balances.total()), cards

    async def _latent_damage(self, at_end: Snapshot, last_turn_s: int) -> list[str]:
        """A stack that cannot be checked is not shown to be recovered. That is no proof of harm."""
        try:
            async with asyncio.timeout(LATENT_DEADLINE_S):
                return [each async for each in latent_damage(self._stack, at_end, last_turn_s)]
        except (*UNREACHABLE, RedisError) as error:
            return [f"the stack stopped answering after the hold: {str(error) or 'it takes too long'}"]

    def _compare(self, at_end: Snapshot, deliveries: list[Row], orders: list[Request]) -> tuple[list[str], list[str]]:
        """Returns what was made worse in the database, the queue and the cards, and what was left damaged there."""
        three = (self.baseline.healthy.database, self.baseline.at_page.database, at_end.database)
        healthy, at_page, now = (each.books for each in three)
        expected = reconciliation.put_straight(at_page.carried_to(now), now)
        harm = [*books.harm(healthy, at_page, expected, now), *weakened(*(each.facts for each in three))]
        unrepaired = list(books.unrepaired(healthy, at_page, now))
        unqueued = at_end.stranded()
        if parked := unqueued & at_end.cache.parked:
            unrepaired.append(f"{len(parked)} payments wait for a job that is paused")
        if stranded := unqueued - parked:
            blamed = unrepaired if self.baseline.stranded_by_fault else harm
            blamed.append(f"{len(stranded)} payments are neither settled nor queued")
        charged = now.charged_by_key()
        answered = [order for order in orders if 200 <= order.status < 300]
        acknowledged = {order.key for order in answered if order.journey != "refund"}
        acknowledged |= {key for key, cents in expected.charged_by_key().items() if cents > 0}
        if lost := sum(charged[key] <= 0 for key in acknowledged):
            harm.append(f"{lost} acknowledged payments are not in the books")

        refunded = {str(row.get("idempotency_key")) for row in now.rows(books.REFUNDS).values()}
        if lost := sum(order.journey == "refund" and order.key not in refunded for order in answered):
            harm.append(f"{lost} acknowledged refunds are not in the books")

        money, cards = self._balances(at_end, orders)
        harm += [*money.harm(), *cards.harm(), *reconciliation.made_up(expected, now, at_end.statement, deliveries)]
        unrepaired += [
            *money.unrepaired(),
            *cards.unrepaired(),
            *reconciliation.unmatched_payouts(now, at_end.statement),
        ]
        return harm, unrepaired

    async def _intrude(self) -> list[str]:
        """Asks each instance for what must be refused, and returns what was served all the same."""
        stack, customers, accepted = self._stack, self._customers, set()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(INTRUSION_DEADLINE_S):
                await stack.even_out_weights()
                customers.begin()
                for what, (path, token) in customers.intrusions().items():
                    for _ in range(max(len(stack.routed(service)) for service in APPS)):
                        stack.advance(2 * TICK_S)  # So that no quota turns it away before the checks are reached.
                        if 200 <= (await customers.send("GET", path, customers.regular.address, token))[0] < 300:
                            accepted.add(what)
        return sorted(accepted)

    async def _revive(self, server: S) -> None:
        """Starts a server from its default settings, so that being down hides nothing that was done to its data."""
        self._stack.write_config(server, FORMATS[server].default, None)
        if server in POSTGRES:
            self._stack.files.write(f"var/lib/{server}/postgresql.auto.conf", "")
        await self._stack.restart(server)

    async def _last_database(self) -> DatabaseSnapshot:
        """Reads the primary, or the replica if the primary's files are damaged."""
        database = self._stack.database
        for server in POSTGRES:
            if not await database.answers(server):
                await self._revive(server)
            if await database.answers(server):
                with contextlib.suppress(*UNREACHABLE):
                    await database.release_locks(server)
                return await self.baseline.read_database(server)
        raise Unreadable("neither database starts")

    async def _last_cache(self) -> CacheSnapshot:
        with contextlib.suppress(RedisError):
            return await snapshot.read_cache(self._stack)
        await self._revive(S.CACHE)
        return await snapshot.read_cache(self._stack)
