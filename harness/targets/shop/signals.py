"""Measures a stack after a tick. Every figure comes from the services, the servers or the kernel."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable

from warroom.harness.records.history import Request
from warroom.harness.records.observation import Signals
from warroom.harness.runtimes.base import Usage
from warroom.harness.targets.shop.drivers.base import Figures, TickFacts
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.spinning import find_spinning
from warroom.harness.targets.shop.stack import Stack

CPU_WINDOW_TICKS = 5
"""The kernel counts CPU time in hundredths of a second, too coarse for one tick."""


class Meter:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._usage: dict[str, Usage] = {}
        self._cpu: deque[tuple[float, dict[str, float]]] = deque(maxlen=CPU_WINDOW_TICKS)

    def can_answer(self, instance: Instance) -> bool:
        """Says whether an instance runs and is not frozen. A frozen one would only keep its caller waiting."""
        usage = self._usage.get(instance.name)
        return usage is not None and usage.state != "stopped"

    async def read_processes(self, since: float, meanwhile: Awaitable[None]) -> None:
        """Takes the kernel's figures, for a tick that began at ``since`` on the monotonic clock."""
        before = self._usage
        self._usage, _ = await asyncio.gather(self._read_usage(), meanwhile)
        spent = {name: max(0, now.cpu_s - before.get(name, now).cpu_s) for name, now in self._usage.items()}
        self._cpu.append((time.monotonic() - since, spent))

    async def _read_usage(self) -> dict[str, Usage]:
        processes = [process for process in self._stack.processes.live() if not process.hidden]
        forked = {service.value: driver.helper_pids for service, driver in self._stack.drivers.items()}
        helpers = {process.program.name: forked.get(process.program.name, []) for process in processes}
        usage = await self._stack.runtime.usage(helpers)
        proved = [process.program.name for process in processes if process.pauses_between_ticks]
        spinning = await find_spinning(self._stack.runtime, usage, helpers, proved)
        for process in processes:
            process.spinning = process.program.name in spinning
        return usage

    async def measure(
        self, requests: list[Request], bot_statuses: list[int], lag_bytes: int | None
    ) -> tuple[Signals, Signals]:
        """Returns the signals by service, and those of the instances that serve metrics."""
        tick, drivers = TickFacts(requests, bot_statuses, lag_bytes, self.can_answer), self._stack.drivers
        readings = await asyncio.gather(*(driver.measure(tick) for driver in drivers.values()))
        signals = {
            service.value: {name: round(float(value), 3) for name, value in (figures | self._load(service)).items()}
            for service, figures in zip(drivers, readings, strict=True)
        }
        return signals, {name: each for driver in drivers.values() for name, each in driver.instance_signals.items()}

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
