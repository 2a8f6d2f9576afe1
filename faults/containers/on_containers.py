"""Faults on one container of a service. The others of its replicas are left to stand in for it."""

import asyncio
from typing import Literal

from pydantic import Field

from warroom.faults.containers.fault import Disruption, Injected
from warroom.harness.errors import StateRefused
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.containers import Container
from warroom.harness.targets.compose.copy import Copy

MB = 2**20
CPU_PERIOD_US = 20_000
MIN_QUOTA_US = 1000
HEADROOM_BYTES = 32 * MB
"""A health check or a forked helper needs about this much."""


class OnContainer(Disruption):
    caller: None = None

    async def _victim(self, copy: Copy) -> Container:
        await copy.refresh()
        for container in copy.instances(self.service):
            if container.state == "running":
                return container
        raise StateRefused(f"{self.service} has no running container")


def _seen(evidence: str, landed: bool) -> "asyncio.Future[str]":
    """Returns evidence that was taken at the injection, in a form that can be awaited again and again."""
    future = asyncio.get_running_loop().create_future()
    future.set_result(evidence if landed else "")
    return future


async def _start_again(copy: Copy, container: Container) -> None:
    if (await container.again()).state == "exited":
        await engine.call(engine.api().start, container.id)
    await copy.refresh()


class Kill(OnContainer):
    """The container gets SIGKILL, and is started again when the fault is lifted."""

    fault: Literal["kill"] = "kill"

    def __str__(self) -> str:
        return f"{self.service} is killed"

    async def inject(self, copy: Copy) -> Injected:
        victim = await self._victim(copy)
        await engine.call(engine.api().kill, victim.id)  # No restart policy undoes this.
        await copy.refresh()
        now = await victim.again()
        seen = _seen(f"{now.name} {now.account}", now.state == "exited")
        return Injected(lambda: seen, lambda: _start_again(copy, victim))


class Restart(OnContainer):
    """The container is stopped with its own signal and grace period, and started at once."""

    fault: Literal["restart"] = "restart"

    def __str__(self) -> str:
        return f"{self.service} restarts"

    async def inject(self, copy: Copy) -> Injected:
        victim = await self._victim(copy)
        grace_s = victim.facts["Config"].get("StopTimeout") or 10
        restarting = asyncio.create_task(engine.call(engine.api().restart, victim.id, timeout=grace_s))

        async def evidence() -> str:
            if restarting.done() and (await victim.again()).facts["State"]["Pid"] != victim.facts["State"]["Pid"]:
                return f"{victim.name} has a new process"
            return ""

        async def lift() -> None:
            await restarting
            await copy.refresh()

        return Injected(evidence, lift)


class Pause(OnContainer):
    """The container's processes are frozen. The kernel still accepts its connections."""

    fault: Literal["pause"] = "pause"

    def __str__(self) -> str:
        return f"{self.service} is paused"

    async def inject(self, copy: Copy) -> Injected:
        victim = await self._victim(copy)
        await engine.call(engine.api().pause, victim.id)
        seen = _seen(f"{victim.name} was paused", (await victim.again()).state == "paused")
        return Injected(lambda: seen, lambda: engine.call(engine.api().unpause, victim.id))


class Cpu(OnContainer):
    fault: Literal["cpu"] = "cpu"
    cpus: float = Field(0.1, ge=0.01, le=64)

    def __str__(self) -> str:
        return f"{self.service} gets {self.cpus:g} of a core"

    async def inject(self, copy: Copy) -> Injected:
        victim = await self._victim(copy)
        was = victim.limits
        if was["NanoCpus"]:  # The engine takes a limit only in the form in which it already has one.
            tight, usual = {"NanoCpus": round(self.cpus * 1e9)}, {"NanoCpus": was["NanoCpus"]}
        else:
            period_us = max(CPU_PERIOD_US, round(MIN_QUOTA_US / self.cpus))
            tight = {"CpuPeriod": period_us, "CpuQuota": max(MIN_QUOTA_US, round(period_us * self.cpus))}
            usual = {"CpuPeriod": was["CpuPeriod"] or 100_000, "CpuQuota": was["CpuQuota"] or -1}
        await victim.update(**tight)
        now = await victim.again()
        seen = _seen(f"the engine limited {now.name} to {self.cpus:g} of a core", tight.items() <= now.limits.items())
        return Injected(lambda: seen, lambda: victim.update(**usual))


class Memory(OnContainer):
    """The container gets a limit and no swap. If that kills it, it is started again when the fault is lifted."""

    fault: Literal["memory"] = "memory"
    memory_mb: int | None = Field(None, ge=6, le=2**20)
    """By default the limit is a little above what the container uses."""

    def __str__(self) -> str:
        return f"{self.service} gets {f'{self.memory_mb} MB of memory' if self.memory_mb else 'little spare memory'}"

    async def inject(self, copy: Copy) -> Injected:
        victim = await self._victim(copy)
        # The engine cannot take a limit away, so all of the machine's memory stands for none.
        usual_bytes = victim.limits["Memory"] or (await engine.call(engine.api().info))["MemTotal"]
        if self.memory_mb:
            limit_bytes = self.memory_mb * MB
        else:
            limit_bytes = min(usual_bytes, await victim.memory_bytes() + HEADROOM_BYTES) // MB * MB
        await victim.update(Memory=limit_bytes, MemorySwap=limit_bytes)
        landed = (await victim.again()).limits["Memory"] == limit_bytes
        seen = _seen(f"the engine limited {victim.name} to {limit_bytes // MB} MB", landed)

        async def lift() -> None:
            await victim.update(Memory=usual_bytes, MemorySwap=max(victim.limits["MemorySwap"], 0) or 2 * usual_bytes)
            await _start_again(copy, victim)

        return Injected(lambda: seen, lift)
