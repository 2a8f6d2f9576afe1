"""The same runtime on the containers of ``docker-compose.yml``, for an API that runs as one of them."""

import asyncio
import contextlib
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from docker.errors import NotFound
from docker.types import Mount

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, Blueprint
from warroom.harness.runtimes.docker import confinement, engine
from warroom.harness.runtimes.docker.confinement import ROOT, service_of
from warroom.harness.runtimes.docker.engine import api, call
from warroom.harness.runtimes.docker.group import Container, ContainerGroup
from warroom.harness.runtimes.docker.runtime import DockerRuntime

PROJECT, SERVICE, NUMBER, ONE_OFF = (
    f"com.docker.compose.{name}" for name in ("project", "service", "container-number", "oneoff")
)

_inspected: dict[str, dict[str, Any]] = {}
"""This keeps ``docker inspect``'s account of one container of each service, even after a scaling to zero."""


class ComposeGroup(ContainerGroup):
    root = Path(ROOT)

    def __init__(self, blueprint: Blueprint) -> None:
        """Finds the project's containers, and blocks while it asks the engine."""
        super().__init__(blueprint)
        try:
            own = api().inspect_container(socket.gethostname())
            self.prefix = own["Config"]["Labels"][PROJECT]
        except (NotFound, KeyError):
            raise HarnessError("--standing compose works only in the api service of docker compose") from None
        self._volumes = {mount["Destination"]: mount.get("Name") for mount in own["Mounts"]}
        found = {}
        for each in api().containers(all=True, filters={"label": [f"{PROJECT}={self.prefix}", f"{ONE_OFF}=False"]}):
            if (service := each["Labels"][SERVICE]) in map(service_of, self.initial_instances):
                facts = _inspected[service] = api().inspect_container(each["Id"])
                instance = facts["Config"]["Cmd"][0]
                if instance in found:
                    raise HarnessError(f"compose has two containers of {instance}; scale by the API, not by compose")
                found[instance] = facts
                self.containers[instance] = Container(each["Id"], facts["Name"].lstrip("/"))
        if HOST not in found:
            raise HarnessError(f"the compose project {self.prefix} has no {HOST} container; run docker compose up")
        # By tag: the containerd image store drops the id at each rebuild, even under a running container.
        self.image = found[HOST]["Config"]["Image"]
        for instance, facts in found.items():
            # One that started before the host did is in a network that the host has left.
            if not found[HOST]["State"]["Running"] or facts["State"]["StartedAt"] < found[HOST]["State"]["StartedAt"]:
                engine.stop(self.containers[instance].id)

    def _mounts(self, instance: str) -> list[Mount]:
        return [
            Mount(f"{ROOT}/{part}", self._volumes[f"{ROOT}/{part}"], read_only=not writable)
            for part, writable in confinement.parts(self.blueprint, service_of(instance)).items()
        ]

    def _create_options(self, instance: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Gives a container compose's labels, so that it is listed by ``ps`` and removed by ``down``."""
        service, _, number = instance.partition("-")
        sibling = _inspected.get(service, _inspected[HOST])
        labels = sibling["Config"]["Labels"] | {SERVICE: service, NUMBER: number or "1"}
        memory = {"mem_limit": sibling["HostConfig"]["Memory"], "memswap_limit": sibling["HostConfig"]["Memory"]}
        options = {
            "labels": labels,
            "command": [instance, "--stay"],
            "healthcheck": sibling["Config"].get("Healthcheck"),
            "environment": {"PORT": self.blueprint.port_of(instance)},
        }
        return options, memory if service in _inspected else {}

    async def clear(self) -> None:
        """Removes whatever an earlier stack, or an API that was killed, left behind."""
        await self._discard_added()
        await call(self._empty_folder)

    async def release(self, *, untouched: bool) -> None:
        async def let_go(instance: str) -> None:
            with contextlib.suppress(HarnessError):
                if instance == HOST or await self._holds_nothing(instance):
                    if link := self.link(instance):
                        link.close()
                    return
            await self.power_off(instance, discard=False)

        await asyncio.gather(*map(let_go, self.containers.keys() & self.initial_instances), return_exceptions=True)
        await self.clear()


class ComposeRuntime(DockerRuntime):
    async def ended_from_outside(self, closing: Sequence[str]) -> set[str]:
        """Counts only the loss of the host container, since engineers may operate the others by hand."""
        return await super().ended_from_outside(()) & {HOST}

    async def _take_group(self) -> ContainerGroup:
        group = await call(ComposeGroup, self.blueprint)
        await group.clear()
        return group
