"""The containers that a stack runs in, each linked to its supervisor, and the folder that they mount.

They all share the network of the ``host`` container, which has a loopback and nothing else.
"""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from docker.types import Mount

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, Blueprint
from warroom.harness.runtimes.docker import confinement, engine
from warroom.harness.runtimes.docker.confinement import LINKS, service_of
from warroom.harness.runtimes.docker.engine import api, call
from warroom.harness.runtimes.docker.forwarder import listening
from warroom.harness.runtimes.folders import wipe
from warroom.harness.runtimes.link import SupervisorLink

BOOT_DEADLINE_S = 120


@dataclass
class Container:
    id: str
    name: str
    link: SupervisorLink | None = None
    had_shell: bool = False
    """This is true if a shell has run in the container since it last started."""


class ContainerGroup(ABC):
    root: Path
    image: str
    prefix: str
    """The name of each container begins with this."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.initial_instances = (HOST, *blueprint.first_instances)
        """A new stack has these containers."""
        self.containers: dict[str, Container] = {}
        self._busy: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @abstractmethod
    def _mounts(self, instance: str) -> list[Mount]: ...

    @abstractmethod
    def _create_options(self, instance: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Returns this group's own arguments for the SDK's ``create_container`` and ``create_host_config``."""

    @abstractmethod
    async def release(self, *, untouched: bool) -> None:
        """Lets the group go once its programs have ended. ``untouched`` means that all went well, and no shell ran."""

    def link(self, instance: str) -> SupervisorLink | None:
        """Returns the link to an instance's supervisor, or None unless its container is up."""
        container = self.containers.get(instance)
        link = container.link if container else None
        return link if link and not link.closed else None

    async def ask(self, instance: str, op: str, **arguments: Any) -> Any:
        """Calls an instance's supervisor. Returns None if the container is down, which a restart mends."""
        if link := self.link(instance):
            try:
                return await link.call(op, **arguments)
            except HarnessError:
                if not link.closed and not self.containers[instance].had_shell:
                    raise
                await self.power_off(instance, discard=False)
        return None

    def _name(self, instance: str, version: str) -> str:
        # A label could not follow the harness's own deploys, which keep the container.
        return f"{self.prefix}-{instance}" + (f"-v{version}" if version else "")

    async def power_on(self, instance: str, version: str = "") -> SupervisorLink:
        """Creates and starts the instance's container as far as need be. A version goes into its name."""
        async with self._busy[instance]:
            name = self._name(instance, version)
            if not (link := self.link(instance)):
                link = await self._boot(instance, name)
            if version and self.containers[instance].name != name:
                container = self.containers[instance]
                await call(api().rename, container.id, name)
                container.name = name
            return link

    async def power_off(self, instance: str, *, discard: bool) -> None:
        async with self._busy[instance]:
            if container := self.containers.get(instance):
                link, container.link = container.link, None
                try:
                    await call(engine.remove if discard else engine.stop, container.id)
                finally:
                    if link:  # Not sooner: a supervisor that is clearing up after its link ignores SIGTERM.
                        link.close()
                container.had_shell = False
                if discard:
                    del self.containers[instance]

    async def _boot(self, instance: str, name: str) -> SupervisorLink:
        container = self.containers.get(instance)
        if container and container.link:  # It ended by itself, or is about to.
            await call(engine.stop, container.id)
        if not container or not await call(api().containers, all=True, filters={"id": container.id}):
            container = self.containers[instance] = Container(await call(self._create, instance, name), name)
        container.had_shell = False
        path = self.root / LINKS / instance
        with listening(path) as listener:
            accepted = asyncio.ensure_future(asyncio.get_running_loop().sock_accept(listener))
            try:
                await call(api().start, container.id)
                deadline = time.monotonic() + BOOT_DEADLINE_S
                while not (await asyncio.wait([accepted], timeout=2))[0]:
                    state = (await call(api().inspect_container, container.id))["State"]
                    if not state["Running"] or time.monotonic() > deadline:
                        log_tail = (await call(api().logs, container.id, tail=3)).decode(errors="replace")
                        raise HarnessError(
                            f"the container {name} did not link up. The engine must run on this kernel, with no "
                            f"remapping of users; elsewhere use the local runtime, or docker compose.\n{log_tail}"
                        )
            finally:
                accepted.cancel()
                path.unlink(missing_ok=True)
        container.link = SupervisorLink(*await asyncio.open_unix_connection(sock=accepted.result()[0]))
        return container.link

    def _create(self, instance: str, name: str) -> str:
        service = service_of(instance)
        options, host_options = self._create_options(instance)
        host_config = api().create_host_config(
            network_mode="none" if instance == HOST else f"container:{self.containers[HOST].id}",
            mounts=self._mounts(instance),
            tmpfs=confinement.scratch(self.blueprint, service),
            **confinement.limits(self.blueprint, service) | host_options,
        )
        created = api().create_container(
            self.image,
            name=name,
            user="{}:{}".format(*confinement.user()),
            host_config=host_config,
            use_config_proxy=False,  # A proxy's address may hold a password.
            **options,
        )
        return str(created["Id"])

    async def _discard_added(self) -> None:
        added = [instance for instance in self.containers if instance not in self.initial_instances]
        await asyncio.gather(*(self.power_off(instance, discard=True) for instance in added))

    def _empty_folder(self) -> None:
        """Leaves only what the containers have mounted, as it was when new."""
        kept = {self.root / name for name in ("sock", *confinement.folders(self.blueprint))}
        secret = confinement.secret_folders(self.blueprint)
        for folder in sorted(kept):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o700 if folder.relative_to(self.root).as_posix() in secret else 0o755)
            os.chown(folder, *confinement.user())
        for folder in (self.root, *kept):
            for path in set(folder.iterdir()) - kept:
                wipe(path)

    async def _holds_nothing(self, instance: str) -> bool:
        link = self.link(instance)
        return link is not None and not self.containers[instance].had_shell and await link.call("is_empty")
