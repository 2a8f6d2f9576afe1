"""Plays the shop's ticks: the clock moves, the customers come, the workers take their turn, and all is measured."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from random import Random

from warroom.harness.records.history import Request, Tick
from warroom.harness.records.observation import Signals
from warroom.harness.target import TICK_S, Outage
from warroom.harness.targets.shop import direct
from warroom.harness.targets.shop.by_hand.watch import HandWatch
from warroom.harness.targets.shop.customers import Customers, Line, PlannedRequest
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.errands import ROUNDS, Errands
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.policies import Enforcer
from warroom.harness.targets.shop.races import Races
from warroom.harness.targets.shop.signals import Meter
from warroom.harness.targets.shop.stack import Stack

OUTAGE_SHARE = 0.25
"""This share of a tick's requests arrives while a disruptive operation has its service down."""
WORK_DEADLINE_S = 8
UPKEEP_TICKS = 100
_VACUUM = "VACUUM (SKIP_LOCKED, ANALYZE) payments, ledger_entries, refunds, payouts, outbox"
_TRIM_TRAIL = "DELETE FROM admin.audit_trail WHERE relation NOT IN ('payments', 'refunds') OR old_row IS NOT NULL"


@dataclass(frozen=True)
class _OpenTick:
    outage: Outage
    finish: Callable[[], Awaitable[Tick]]


class Traffic:
    def __init__(
        self,
        stack: Stack,
        customers: Customers,
        measured: Callable[[list[Request], Signals, Signals], Tick],
        hand_watch: HandWatch,
    ) -> None:
        self._hand_watch, self._enforcer = hand_watch, Enforcer(stack)
        self._stack, self._customers, self._measured = stack, customers, measured
        self._meter = Meter(stack)
        self._errands, self._races = Errands(customers), Races(stack, customers, self._let_workers_work)
        self._played = 0
        self._sweep_at = -1

    def begin_hold(self) -> None:
        """Plans the hold's races for the last tick of a round of errands, which is too late to pass as settling."""
        self._sweep_at = self._played + ROUNDS - 1

    def open_tick(self, *, keep_trail: bool) -> _OpenTick:
        """Starts a tick. Unless an audit needs the whole trail of the services' writes, the trail is kept short."""
        stack, customers = self._stack, self._customers
        stack.advance(TICK_S)
        writes, reads = customers.plan(stack.crowd)
        requests: list[Request] = []

        async def play(planned: list[PlannedRequest]) -> None:
            for send in planned:
                requests.append(await send())

        async def outage() -> None:
            if not requests:
                await self._settle_containers()
                customers.begin()
                await play(writes[: round(OUTAGE_SHARE * (len(writes) + len(reads)))])

        async def finish() -> Tick:
            await self._settle_containers()
            started = time.monotonic()
            customers.begin()
            async with stack.processes.awake():
                bot_statuses = await self._let_bots_come()
                await play(writes[len(requests) :])
                if stack.crowd.runs_errands:
                    requests.extend([*await self._errands.run(), *await self._rush(), *await self._race()])
                lag_bytes = await stack.database.await_replica()
                await self._meter.read_processes(started, meanwhile=play(reads))
                async with self._hand_watch.excusing_jobs():
                    await self._let_workers_work()
            tick = self._measured(requests, *await self._meter.measure(requests, bot_statuses, lag_bytes))
            for service in await self._enforcer.run_due():
                self._hand_watch.on_job_edit(service)
            stack.logs.after_tick()
            self._played += 1
            if self._played % UPKEEP_TICKS == 0 and tick.clean:
                await self._upkeep(keep_trail)
            return tick

        return _OpenTick(outage, finish)

    async def _rush(self) -> list[Request]:
        stack = self._stack
        count, stack.crowd.rush = stack.crowd.rush, 0
        return (
            await self._errands.rush(count, Line(stack.http(stack.instances[ServiceName.PAYMENTS][0].port), {}))
            if count
            else []
        )

    async def _race(self) -> list[Request]:
        crowd = self._stack.crowd
        kinds = crowd.races_in_hold if self._played == self._sweep_at else crowd.races_due
        crowd.races_due = ()
        async with self._hand_watch.excusing_jobs():
            return await (self._races.sweep(kinds) if kinds else self._races.one())

    async def disregard_requests_since_last_tick(self) -> None:
        """Reads the counters and drops what they gained, so that it enters no signal or alert of the next tick."""
        await self._meter.measure([], [], lag_bytes=0)

    async def _settle_containers(self) -> None:
        """Lets the container of a service that has ended end too, and routes to those that are left."""
        stack = self._stack
        if stack.runtime.is_public:
            async with stack.moving_containers:
                await stack.runtime.power_off_empty()
                await stack.follow_containers()

    async def _let_bots_come(self) -> list[int]:
        """Returns the statuses that the bots got from the edge."""
        statuses = []
        for bot in self._stack.crowd.bots:
            for _ in range(bot.requests_per_tick):
                if bot.port:
                    await direct.send(self._stack, bot.port, "GET", bot.path, {})
                else:
                    statuses.append((await self._customers.send("GET", bot.path, bot.address))[0])
        return statuses

    async def _let_workers_work(self) -> None:
        """Gives each worker a turn. They share one deadline, since all would wait as long on the same queue."""
        if self._stack.runtime.is_public:
            await asyncio.gather(*(driver.before_workers_turn() for driver in self._stack.drivers.values()))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(WORK_DEADLINE_S):
                for worker in filter(self._meter.can_answer, self._stack.routed(ServiceName.WORKER)):
                    with contextlib.suppress(OSError):  # Its signals will show it.
                        await self._stack.http(self._stack.routed_port(worker)).request("POST", "/work")

    async def _upkeep(self, keep_trail: bool) -> None:
        """Keeps a long-lived stack healthy: autovacuum is off, and no one customer's ledger may grow for ever."""
        with contextlib.suppress(*UNREACHABLE):
            await self._stack.sql(_VACUUM, role="batch")
            if not keep_trail:  # The customers ask only for their orders.
                await self._stack.database.ask(_TRIM_TRAIL)
                await self._stack.database.ask("VACUUM admin.audit_trail")
        await self._customers.settle_in(Random(self._played))
