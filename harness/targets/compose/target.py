"""A copy of a user's application as a target. A tick is one round of the user's workload."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.records.history import Request, Tick
from warroom.harness.records.topology import DOWN, Topology
from warroom.harness.target import TICK_S, ActionContext, Handler, Outage, Result, Target, handlers_in, no_outage
from warroom.harness.targets.compose import handlers
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.deployment import Deployment
from warroom.harness.targets.compose.steady import SteadyState, warm_up
from warroom.harness.targets.compose.workload import Sample, Workload

HOLD_TICKS = 10
STOP_S = 10
"""Docker waits this long for a container that ignores its signal to stop."""


@dataclass(frozen=True)
class Instance:
    name: str
    weight: int = 1
    version: str = ""


@dataclass(frozen=True)
class _OpenTick:
    outage: Outage
    finish: Callable[[], Awaitable[Tick]]


class ComposeTarget(Target):
    def __init__(self, topology: Topology, workload: Workload, steady: SteadyState) -> None:
        super().__init__()
        self.topology, self.copy, self._workload = topology, workload.copy, workload
        self.deployment = Deployment(self.copy, steady)
        self.handlers = {name: partial(self._handle, handler) for name, handler in handlers_in(handlers).items()}
        self.logs.open(self.deployment.log_folder)
        settings = self.copy.settings
        slowest_tick_s = settings.deadline_s + (settings.command.deadline_s if settings.command else 0)
        self.extra_time_s = settings.start_s + STOP_S * len(steady.running) + HOLD_TICKS * slowest_tick_s

    @classmethod
    async def start(cls, copy: Copy, topology: Topology, steady: SteadyState) -> "ComposeTarget":
        try:
            await copy.start()
            await warm_up(workload := Workload(copy))
            return cls(topology, workload, steady)
        except BaseException as error:
            await copy.close()
            if isinstance(error, Refused):  # It came up when it was surveyed.
                raise HarnessError(str(error)) from None
            raise

    async def _handle(self, handler: Handler, context: ActionContext[object], **parameters: object) -> Result:
        return await handler(replace(context, target=self.deployment), **parameters)

    @property
    def now_s(self) -> int:
        return self.deployment.now_s

    def instances(self, service: str) -> list[Instance]:
        return [Instance(each.name) for each in self.copy.instances(service)]

    def open_tick(self) -> _OpenTick:
        self.deployment.now_s += TICK_S
        return _OpenTick(no_outage, self._play)

    async def _play(self) -> Tick:
        samples = await self._workload.round()
        await self.copy.refresh()
        await self.deployment.collect_logs()
        self.logs.after_tick()
        signals = {service: self._signals(service) for service in self.topology.by_name}
        signals[self.topology.entry.name] |= {
            "requests": len(samples),
            "error_rate": sum(each.outcome != "ok" for each in samples) / len(samples),
            "latency_ms": round(median(each.latency_ms for each in samples), 1),
        }
        return self.measured(list(map(_request, samples)), signals, {})

    def _signals(self, service: str) -> dict[str, float]:
        instances, down = self.copy.instances(service), self.deployment.down(service)
        restarts = sum(each.facts["RestartCount"] for each in instances)
        return {DOWN: down, "instances_up": max(0, len(instances) - down), "restarts": restarts}

    async def restart(self) -> None:
        await self.deployment.restart_all()

    def choices(self, parameter: str, service: str | None, *, with_looks: bool) -> list[str]:
        if parameter == "path":
            return [each.config_path for each in self.topology.services]
        return list(self.deployment.settings(service)) if parameter == "key" and service else []

    def as_seen(self, text: str) -> str:
        return self.copy.mask(text).replace(f"{self.copy.name}-", "")

    async def close(self) -> None:
        self.logs.close()
        await self.copy.close()


def _request(sample: Sample) -> Request:
    return Request(sample.journey, 0, "ok" if sample.outcome == "ok" else "failed", sample.status, sample.latency_ms)
