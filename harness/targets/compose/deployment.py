"""A copy as a responder operates it: its containers are restarted, or made anew with other settings."""

import asyncio
import contextlib
import time
from dataclasses import dataclass

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.configs import settings_of, with_setting
from warroom.harness.targets.compose.container_logs import ContainerLogs
from warroom.harness.targets.compose.copy import POLL_S, Copy
from warroom.harness.targets.compose.project import Spec
from warroom.harness.targets.compose.steady import SteadyState

PATIENCE_S = 5
"""A service gets this much longer to listen again than the whole application took to start."""


@dataclass(frozen=True)
class Change:
    at_s: int
    service: str
    key: str
    summary: str

    @property
    def place(self) -> str:
        return f"config:{self.service}/{self.key}".lower()


class Deployment:
    def __init__(self, copy: Copy, steady: SteadyState) -> None:
        self.copy, self.steady = copy, steady
        self.now_s = int(time.time())
        self.changes: list[Change] = []
        self._services: dict[str, Spec] = copy.rewrite.spec["services"]
        self._original = dict(self._services)
        self._earlier: dict[str, list[tuple[str, Spec]]] = {name: [] for name in self._services}
        self.log_folder = copy.folder / "logs"
        self.log_folder.mkdir()
        self._logs = ContainerLogs(self.log_folder, copy.mask)

    def settings(self, service: str) -> dict[str, str]:
        return settings_of(self._services[service])

    async def collect_logs(self) -> None:
        await asyncio.gather(*map(self._logs.collect, self.copy.containers))

    def down(self, service: str) -> int:
        """Counts the service's containers that did not run at the last refresh, or do not listen as they did."""
        instances, wanted = self.copy.instances(service), self.steady.ports(service, self.copy.settings)
        up = sum(each.state == "running" for each in instances)
        if wanted:
            up = min(up, sum(wanted <= set(ports) for ports in self.copy.listening[service]))
        return max(1, len(instances)) - up

    async def settle(self, *services: str) -> None:
        """Waits until the services are up, one has died, or they have had their time."""
        give_up_at = time.monotonic() + self.copy.start_s + PATIENCE_S
        while time.monotonic() < give_up_at:
            await self.copy.refresh()
            if any(each.state != "running" for service in services for each in self.copy.instances(service)):
                return
            if not any(map(self.down, services)):
                return
            await asyncio.sleep(POLL_S)

    async def _unpause(self, service: str) -> None:
        await self.copy.refresh()
        for each in self.copy.instances(service):
            if each.state == "paused":
                await engine.call(engine.api().unpause, each.id)

    async def restart(self, service: str) -> None:
        await self._unpause(service)
        await self.copy.compose("restart", "--no-deps", service)
        await self.settle(service)

    async def restart_all(self) -> None:
        """Stops every service, and starts them in the order that the compose file asks for."""
        await self.copy.compose("stop", *self.copy.project.services)
        await self.copy.compose("up", "--detach", "--no-build", "--no-recreate")
        await self.settle(*self.steady.running)

    async def set(self, service: str, key: str, value: str) -> None:
        known = self.settings(service)
        if key not in known:  # A place is filed in small letters, so a setting may be typed so too.
            key = next((name for name in known if name.lower() == key.lower()), key)
        if known.get(key) == value:
            raise StateRefused(f"{key} has that value already")
        self.copy.mask.consider(key, value)
        changed = with_setting(self._services[service], self._original[service], key, value)
        self._earlier[service].append((key, self._services[service]))
        await self._deploy(service, key, changed)

    async def roll_back(self, service: str) -> None:
        if not self._earlier[service]:
            raise StateRefused(f"{service} has no change to undo")
        await self._deploy(service, *self._earlier[service].pop())

    async def _deploy(self, service: str, key: str, spec: Spec) -> None:
        old, new = (
            self.copy.mask.setting(key, settings_of(each).get(key, "")) for each in (self._services[service], spec)
        )
        self.changes.append(Change(self.now_s, service, key, f"{key}: {old or '(none)'} -> {new or '(none)'}"))
        await self._unpause(service)
        await self.collect_logs()
        self._services[service] = spec
        self.copy.save()
        with contextlib.suppress(Refused):  # The container's state then says why it cannot start.
            await self.copy.compose("up", "--detach", "--no-build", "--no-deps", "--force-recreate", service)
        await self.settle(service)
