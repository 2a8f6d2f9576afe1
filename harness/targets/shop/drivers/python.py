"""The driver of the Python services, which read their settings anew at each request."""

import asyncio
import os
from collections import defaultdict
from dataclasses import replace

from warroom.harness.records.topology import DOWN
from warroom.harness.runtimes.base import LOG_FOLDER, Placement, Program
from warroom.harness.targets.shop.drivers.base import Driver, Figures, TickFacts, ratio
from warroom.harness.targets.shop.hunks import Sources
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance, Machine

BUILD_TIME_S = 315_532_800
"""Every file of a release is dated 1980, as in a reproducible build, so that no date tells which was deployed last."""


class PythonDriver(Driver):
    reloads = True

    def __init__(self, machine: Machine, service: S) -> None:
        super().__init__(machine, service)
        self._totals: dict[str, tuple[int, Figures]] = {}
        self._installed: dict[str, Sources] = {}

    @classmethod
    def placement(cls, service: S) -> Placement:
        return replace(super().placement(service), scalable=True)

    def program(self, instance: Instance) -> Program:
        runtime, release, name = self.machine.runtime, instance.release, instance.name
        assert release
        self._install(instance.folder, release.files)
        env = {
            "TZ": "UTC",
            "STACK_ROOT": runtime.inner_root,
            "SERVICE": self.service,
            "INSTANCE": name,
            "CONFIG_FILE": self.service.declared.config_path.lstrip("/"),
        }
        argv = (
            "python",
            "-m",
            "warroom.services.common.serve",
            f"{runtime.inner_root}{instance.folder}/app.py",
            runtime.listen_address(instance.port, name),
        )
        return Program(name, name, argv, f"{LOG_FOLDER}/{name}.log", env, (instance.port,), version=release.version)

    def _install(self, folder: str, sources: Sources) -> None:
        files, before = self.machine.files, self._installed.get(folder, {})
        if before == sources:
            return
        for name in before.keys() - sources.keys():
            files.path(f"{folder}/{name}").unlink()
        real = files.path(folder)
        for name, text in sources.items():
            if text != before.get(name):
                files.write(f"{folder}/{name}", text)
                os.utime(real / name, (BUILD_TIME_S, BUILD_TIME_S))
        os.utime(real, (BUILD_TIME_S, BUILD_TIME_S))
        self._installed[folder] = sources

    async def is_ready(self, instance: Instance) -> bool:
        return await self.machine.health(instance) is not None

    async def measure(self, tick: TickFacts) -> Figures:
        instances = list(self.machine.instances[self.service])  # Someone may scale the service by hand meanwhile.
        readings = await asyncio.gather(*(self._measure_instance(instance, tick) for instance in instances))
        silent = sum(
            figures is None and instance.weight > 0 for instance, figures in zip(instances, readings, strict=True)
        )
        answers = [figures for figures in readings if figures is not None]
        combined: Figures = {DOWN: silent if self.machine.routed(self.service) else 1}
        if not answers:
            return combined
        for name in answers[0]:
            values = [figures.get(name, 0) for figures in answers]
            if name in ("latency_ms", "error_rate"):
                weighted = sum(figures[name] * figures["requests"] for figures in answers)
                combined[name] = ratio(weighted, sum(figures["requests"] for figures in answers))
            else:
                combined[name] = max(values) if name.endswith(("_percent", "_overdue")) else sum(values)
        return combined

    async def _measure_instance(self, instance: Instance, tick: TickFacts) -> Figures | None:
        """Returns an instance's gauges as they stand, and what its counters gained in this tick."""
        self.instance_signals.pop(instance.name, None)
        totals = await self.machine.health(instance) if tick.can_answer(instance) else None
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
        figures["latency_ms"] = 1000 * ratio(figures.pop("request_duration_seconds_sum", 0), figures["requests"])
        figures["error_rate"] = ratio(figures["errors"], figures["requests"])
        self.instance_signals[instance.name] = dict(figures)
        return self.instance_signals[instance.name]
