"""Measures a stack after a tick. Every figure comes from the services, the servers or the kernel."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable

from redis import RedisError

from warroom.harness.database import UNREACHABLE
from warroom.harness.history import Request
from warroom.harness.runtimes.base import Usage
from warroom.harness.spinning import find_spinning
from warroom.harness.stack import Instance, Stack
from warroom.observability.alerts import DOWN
from warroom.services.layout import APPS, QUEUE_KEY, SERVICES
from warroom.services.layout import ServiceName as S

Figures = dict[str, float]
CPU_WINDOW_TICKS = 5
"""The kernel counts CPU time in hundredths of a second, too coarse for one tick."""

_PRIMARY = """
SELECT count(*)::float AS connections,
    (100.0 * count(*) / (current_setting('max_connections')::int - 4))::float AS connections_percent,
    count(*) FILTER (WHERE state LIKE 'idle in transaction%')::float AS idle_in_transaction,
    count(*) FILTER (WHERE wait_event_type = 'Lock')::float AS lock_waits,
    (SELECT coalesce(max(pg_current_wal_lsn() - restart_lsn), 0) / 1048576 FROM pg_get_replication_slots())::float
        AS wal_kept_mb,
    array_agg(pid) AS pids,
    (SELECT array_agg(ARRAY[queryid, calls, shared_blks_hit + shared_blks_read]) FROM admin.pg_stat_statements(false)
        WHERE userid IN (SELECT r.oid FROM pg_authid r, pg_authid app
            WHERE app.rolname LIKE '%\\_app' AND pg_has_role(app.oid, r.oid, 'MEMBER'))) AS statements
FROM pg_stat_get_activity(NULL) WHERE backend_type = 'client backend'
"""


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else 0


class Meter:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._totals: dict[str, tuple[int, Figures]] = {}
        self._statements: dict[int, tuple[int, int]] = {}
        self._backends: list[int] = []
        self._usage: dict[str, Usage] = {}
        self._cpu: deque[tuple[float, dict[str, float]]] = deque(maxlen=CPU_WINDOW_TICKS)
        self.instances: dict[str, Figures] = {}
        """The last tick's figures of each Python instance that answered."""

    def can_answer(self, instance: Instance) -> bool:
        """A frozen process would only keep its caller waiting."""
        usage = self._usage.get(instance.name)
        return usage is not None and usage.state != "stopped"

    async def read_processes(self, since: float, meanwhile: Awaitable[None]) -> None:
        """Takes the kernel's figures, for a tick that began at ``since`` on the monotonic clock."""
        before = self._usage
        self._usage, _ = await asyncio.gather(self._read_usage(), meanwhile)
        spent = {name: max(0, now.cpu_s - before.get(name, now).cpu_s) for name, now in self._usage.items()}
        self._cpu.append((time.monotonic() - since, spent))

    async def _read_usage(self) -> dict[str, Usage]:
        processes = self._stack.processes.live()
        names = [process.program.name for process in processes]
        helpers = {name: self._backends if name == S.DB else [] for name in names}
        usage = await self._stack.runtime.usage(helpers)
        proved = [process.program.name for process in processes if process.pauses_between_ticks]
        spinning = await find_spinning(self._stack.runtime, usage, helpers, proved)
        for process in processes:
            process.spinning = process.program.name in spinning
        return usage

    async def measure(
        self, requests: list[Request], bot_statuses: list[int], lag_bytes: int | None
    ) -> dict[str, Figures]:
        readings = {service: self._app(service) for service in APPS}
        readings |= {S.DB: self._primary(), S.CACHE: self._cache(), S.REPLICA: self._replica(lag_bytes)}
        figures = dict(zip(readings, await asyncio.gather(*readings.values()), strict=True))
        statuses = [request.status for request in requests] + bot_statuses
        figures[S.EDGE] = {
            DOWN: not self.can_answer(self._stack.instances[S.EDGE][0]),
            "requests": len(statuses),
            "error_rate": sum(request.outcome == "failed" for request in requests) / len(requests),
            "latency_ms": sum(request.latency_ms for request in requests) / len(requests),
            "rejections": sum(400 <= status < 500 for status in statuses),
        }
        return {
            service.value: {
                name: round(float(value), 3) for name, value in (figures[service] | self._load(service)).items()
            }
            for service in S
        }

    def _load(self, service: S) -> Figures:
        owners = [instance.name for instance in self._stack.instances[service]]
        processes = [process for owner in owners for process in self._stack.processes.live(owner)]
        names = [process.program.name for process in processes if process.program.name in self._usage]
        if not names:
            return {}
        cpu_s = sum(spent.get(name, 0) for _, spent in self._cpu for name in names)
        limit_bytes = len(owners) * SERVICES[service].memory_limit_mb * 2**20
        return {
            "cpu_percent": round(100 * cpu_s / sum(wall_s for wall_s, _ in self._cpu), 1),
            "memory_percent": round(100 * sum(self._usage[name].memory_bytes for name in names) / limit_bytes, 1),
            "busy_processes": sum(process.spinning for process in processes),
        }

    async def _instance(self, instance: Instance) -> Figures | None:
        """Its gauges as they stand, and what its counters gained in this tick."""
        self.instances.pop(instance.name, None)
        totals = await self._stack.health(instance) if self.can_answer(instance) else None
        if totals is None:
            return None
        life = hash((id(instance), instance.starts))
        earlier_life, earlier = self._totals.get(instance.name, (life, {}))
        self._totals[instance.name] = (life, totals)
        figures: Figures = defaultdict(float)
        for name, value in totals.items():
            if name.endswith(("_total", "_sum")):
                name_alone = name.removeprefix("http_").removesuffix("_total")
                figures[name_alone] = max(0, value - (earlier.get(name, 0) if earlier_life == life else 0))
            elif not name.endswith("_count"):
                figures[name] = value
        figures["latency_ms"] = 1000 * _ratio(figures.pop("request_duration_seconds_sum", 0), figures["requests"])
        figures["error_rate"] = _ratio(figures["errors"], figures["requests"])
        self.instances[instance.name] = dict(figures)
        return self.instances[instance.name]

    async def _app(self, service: S) -> Figures:
        instances = self._stack.instances[service]
        each = await asyncio.gather(*map(self._instance, instances))
        silent = sum(figures is None and instance.weight > 0 for instance, figures in zip(instances, each, strict=True))
        answers = [figures for figures in each if figures is not None]
        combined: Figures = {DOWN: silent if self._stack.routed(service) else 1}
        for name in answers[0] if answers else ():
            values = [figures.get(name, 0) for figures in answers]
            if name in ("latency_ms", "error_rate"):
                weighted = sum(figures[name] * figures["requests"] for figures in answers)
                combined[name] = _ratio(weighted, sum(figures["requests"] for figures in answers))
            else:
                combined[name] = max(values) if name.endswith("_percent") else sum(values)
        return combined

    async def _primary(self) -> Figures:
        try:
            admin = await self._stack.database.admin()
            started = time.perf_counter()
            figures = dict(await admin.fetchrow(_PRIMARY))
        except UNREACHABLE:
            return {DOWN: 1}
        self._backends = figures.pop("pids")
        earlier, self._statements = self._statements, {}
        for query_id, calls, buffers in figures.pop("statements") or ():
            calls_so_far, buffers_so_far = self._statements.get(query_id, (0, 0))
            self._statements[query_id] = (calls_so_far + calls, buffers_so_far + buffers)
        gains = []
        for query_id, (calls, buffers) in self._statements.items():
            calls_before, buffers_before = earlier.get(query_id, (0, 0))
            # After a restart the counts begin again.
            gains.append(
                (calls - calls_before, buffers - buffers_before) if calls >= calls_before else (calls, buffers)
            )
        return figures | {
            DOWN: 0,
            "latency_ms": 1000 * (time.perf_counter() - started),
            "queries": sum(calls for calls, _ in gains),
            "buffers_per_query": max((_ratio(buffers, calls) for calls, buffers in gains), default=0),
        }

    async def _replica(self, lag_bytes: int | None) -> Figures:
        if lag_bytes is not None:
            return {DOWN: 0, "lag_bytes": lag_bytes}
        return {DOWN: not await self._stack.database.answers(S.REPLICA)}

    async def _cache(self) -> Figures:
        try:
            lines = (await self._stack.redis("INFO", "memory")).decode().split()
        except RedisError:
            return {DOWN: 1}
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        figures = {DOWN: 0, "maxmemory_percent": 100 * _ratio(int(info["used_memory"]), int(info["maxmemory"]))}
        started = time.perf_counter()
        try:
            figures["queue_depth"] = await self._stack.redis("LLEN", QUEUE_KEY)
        except RedisError:  # The key holds something else, and the missing signal fires its alert.
            return figures
        return figures | {"latency_ms": 1000 * (time.perf_counter() - started)}
