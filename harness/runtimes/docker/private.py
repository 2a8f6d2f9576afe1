"""Containers that the harness starts itself. That takes seconds, so a group that is proved empty is used again.

They all share the network of the ``host`` container, which has a loopback and nothing else.
"""

import asyncio
import contextlib
from collections import defaultdict
from functools import cache
from typing import Any

from docker.types import Mount

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import HOST, Blueprint
from warroom.harness.runtimes.docker import confinement, leftovers
from warroom.harness.runtimes.docker.engine import api, call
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
        self._empty_folder()

    @classmethod
    async def take(cls, blueprint: Blueprint) -> "PrivateGroup":
        spares = _spares[asyncio.get_running_loop()]
        for group in reversed(spares):
            if group.blueprint is blueprint and group.link(HOST):
                spares.pop(group).cancel()
                return group
        await call(_remove_abandoned_once)
        group = cls(blueprint, await call(image))
        await group.listen()
        return group

    def _name(self, instance: str, version: str) -> str:
        # A label could not follow the harness's own deploys, which keep the container.
        return f"{self.root.name}-{instance}" + (f"-v{version}" if version else "")

    def _create(self, instance: str, name: str) -> str:
        service = confinement.service_of(instance)
        mounts = [
            Mount(f"{confinement.ROOT}/{part}", str(self.root / part), "bind", read_only=not writable)
            for part, writable in confinement.parts(self.blueprint, service).items()
        ]
        host_config = api().create_host_config(
            network_mode="none" if instance == HOST else f"container:{self.containers[HOST].id}",
            mounts=mounts,
            tmpfs=confinement.scratch(self.blueprint, service),
            **confinement.limits(self.blueprint, service),
        )
        created = api().create_container(
            self.image,
            [instance],
            name=name,
            user="{}:{}".format(*confinement.user()),
            labels=self._labels | {leftovers.FOLDER: str(self.root), "warroom.instance": instance},
            host_config=host_config,
            use_config_proxy=False,  # A proxy's address may hold a password.
        )
        return str(created["Id"])

    async def _identify(self, name: str) -> tuple[str, dict[str, Any]]:
        if name not in self.containers:
            raise Refused("this container is no instance of the stack")
        return name, await call(api().inspect_container, self.containers[name].id)

    async def release(self, *, untouched: bool) -> None:
        """Lets the group go once its programs have ended. ``untouched`` means that all went well, and no shell ran."""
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

    async def _holds_nothing(self, instance: str) -> bool:
        link = self.link(instance)
        return link is not None and not self.containers[instance].had_shell and await link.call("is_empty")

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
        if self._server:
            self._server.close()
        self._folder.remove()
