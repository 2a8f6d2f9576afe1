"""Plays ticks: the clock moves a minute, the customers come, the workers take their turn, and all is measured."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator
from random import Random

import aiohttp

from warroom.harness.customers import Customers, Errand
from warroom.harness.database import UNREACHABLE
from warroom.harness.history import Request, Tick
from warroom.harness.signals import Figures, Meter
from warroom.harness.stack import HTTP_DEADLINE, Stack
from warroom.observability.alerts import Alert, firing
from warroom.services.layout import SERVICES, ServiceName

TICK_S = 60
OUTAGE_SHARE = 0.25
"""Of a tick's requests, this share arrives while a disruptive operation has its service down."""
UPKEEP_TICKS = 100
COUNTED = {"db_pool_in_use": 0, "replica_pool_in_use": 0, "queue_depth": 0, "wal_kept_mb": 1, "heap_used_percent": 1}
"""The resources that must not climb during the hold, with the most that each gains on a healthy stack."""
_TRIM_TRAIL = "DELETE FROM admin.audit_trail WHERE relation <> 'payments' OR old_row IS NOT NULL"


class Ticker:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        stack.tick = self.tick
        self.customers = Customers(stack.http(SERVICES[ServiceName.EDGE].port), stack.database.orders_of)
        self.meter = Meter(stack)
        self.signals: deque[dict[str, Figures]] = deque(maxlen=8)
        """Of the last few ticks, newest last."""
        self.measured_at: deque[float] = deque(maxlen=8)
        """When each of those was, in seconds since the Unix epoch."""
        self.alerts: list[Alert] = []
        self.last: Tick
        self.record: list[Tick] | None = []
        """Where each tick played is added, if anywhere."""
        self._played = 0

    async def tick(self) -> Tick:
        async with self.ticking():
            pass
        return self.last

    @contextlib.asynccontextmanager
    async def ticking(self) -> AsyncIterator[None]:
        """Plays one tick, which begins with whatever the body does to the stack. The tick is then ``last``."""
        stack = self.stack
        stack.advance(TICK_S)
        writes, reads = self.customers.plan(stack.crowd)
        requests: list[Request] = []

        async def play(errands: list[Errand]) -> None:
            for errand in errands:
                requests.append(await errand())

        async def pay_for_outage() -> None:
            if not requests:
                self.customers.begin()
                await play(writes[: round(OUTAGE_SHARE * (len(writes) + len(reads)))])

        usual, stack.while_down = stack.while_down, pay_for_outage
        try:
            yield
        finally:
            stack.while_down = usual
        started = time.monotonic()
        self.customers.begin()
        async with stack.processes.awake():
            bot_statuses = [
                (await self.customers.send("GET", bot.path, bot.address))[0]
                for bot in stack.crowd.bots
                for _ in range(bot.requests_per_tick)
            ]
            await play(writes[len(requests) :])
            lag_bytes = await stack.database.await_replica()
            await self.meter.read_processes(started, meanwhile=play(reads))
            await self._let_workers_work()
        self.signals.append(signals := await self.meter.measure(requests, bot_statuses, lag_bytes))
        self.measured_at.append(time.time())
        self.alerts = firing(signals)
        self.last = Tick.model_construct(
            requests=requests,
            paging=[alert.alert_id for alert in self.alerts if alert.severity == "page"],
            resources={f"{name}.{key}": each[key] for name, each in signals.items() for key in COUNTED if key in each},
        )
        if self.record is not None:
            self.record.append(self.last)
        stack.logs.after_tick()
        self._played += 1
        if self._played % UPKEEP_TICKS == 0 and self.last.clean:
            await self._upkeep()

    async def _let_workers_work(self) -> None:
        """They share one deadline, since they would all wait as long at the head of the same queue."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(HTTP_DEADLINE.total):
                for worker in filter(self.meter.can_answer, self.stack.routed(ServiceName.WORKER)):
                    with contextlib.suppress(aiohttp.ClientError):  # Its signals will show it.
                        async with self.stack.http(worker.routed_port).post("/work") as response:
                            await response.read()

    async def _upkeep(self) -> None:
        """Keeps a long-lived stack healthy: autovacuum is off, and no one customer's ledger may grow for ever."""
        with contextlib.suppress(*UNREACHABLE):
            await self.stack.sql("VACUUM (SKIP_LOCKED, ANALYZE) payments, ledger_entries", role="batch")
            if self.record is None:  # No audit will follow, and the customers ask only for their orders.
                await self.stack.database.ask(_TRIM_TRAIL)
                await self.stack.database.ask("VACUUM admin.audit_trail")
        await self.customers.settle_in(Random(self._played))
