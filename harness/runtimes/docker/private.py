"""Containers that the harness starts itself. That takes seconds, so a group that is proved empty is used again."""

import asyncio
import contextlib
from collections import defaultdict
from functools import cache
from typing import Any

from docker.types import Mount

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, Blueprint
from warroom.harness.runtimes.docker import confinement, leftovers
from warroom.harness.runtimes.docker.engine import call
from warroom.harness.runtimes.docker.group import ContainerGroup
from warroom.harness.runtimes.docker.image import image
from warroom.harness.runtimes.folders import StackFolder

SPARE_S = 30
"""An emptied group waits this long for another stack."""

_spares: defaultdict[asyncio.AbstractEventLoop, dict["PrivateGroup", asyncio.Task[None]]] = defaultdict(dict)
_remove_abandoned_once = cache(leftovers.remove_abandoned)


class PrivateGroup(ContainerGroup):
    def __init__(self, blueprint: Blueprint, image_name: str) -> None:
        super().__init__(blueprint)
        self.image = image_name
        self._labels = leftovers.claim()
        self._folder = StackFolder()
        self.root = self._folder.path
        self.prefix = self.root.name
        self._empty_folder()

    @classmethod
    async def take(cls, blueprint: Blueprint) -> "PrivateGroup":
        spares = _spares[asyncio.get_running_loop()]
        for group in reversed(spares):
            if group.blueprint is blueprint and group.link(HOST):
                spares.pop(group).cancel()
                return group
        await call(_remove_abandoned_once)
        return cls(blueprint, await call(image))

    def _mounts(self, instance: str) -> list[Mount]:
        parts = confinement.parts(self.blueprint, confinement.service_of(instance))
        return [
            Mount(f"{confinement.ROOT}/{part}", str(self.root / part), "bind", read_only=not writable)
            for part, writable in parts.items()
        ]

    def _create_options(self, instance: str) -> tuple[dict[str, Any], dict[str, Any]]:
        labels = self._labels | {leftovers.FOLDER: str(self.root), "warroom.instance": instance}
        return {"labels": labels, "command": [instance]}, {}

    async def release(self, *, untouched: bool) -> None:
        with contextlib.suppress(HarnessError, OSError):
            if untouched and await self._emptied():
                _spares[asyncio.get_running_loop()][self] = asyncio.create_task(self._wait_as_spare())
                return
        await self._remove()

    async def _emptied(self) -> bool:
        await self._discard_added()
        up = [instance for instance in self.containers if instance == HOST or self.link(instance)]
        if not all(await asyncio.gather(*map(self._holds_nothing, up))):
            return False
        await call(self._empty_folder)
        return True

    async def _wait_as_spare(self) -> None:
        spares = _spares[asyncio.get_running_loop()]
        # It is meant to be pending when the process ends, and the sweeper then removes the group.
        asyncio.current_task()._log_destroy_pending = False  # type: ignore[union-attr]
        try:
            await asyncio.sleep(SPARE_S)
        finally:
            if spares.pop(self, None):  # Its time is up, or its loop is ending.
                await self._remove()

    async def _remove(self) -> None:
        removals = [self.power_off(instance, discard=True) for instance in list(self.containers)]
        await asyncio.gather(*removals, return_exceptions=True)  # The sweeper gets a second try at each.
        self._folder.remove()
