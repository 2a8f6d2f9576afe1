"""The stack's containers in a compose project, which people operate too. Each has its own address and name."""

import asyncio
import contextlib
import re
import socket
from pathlib import Path
from typing import Any

from docker.errors import NotFound

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.records.topology import MAX_REPLICAS
from warroom.harness.runtimes.base import HOST, Blueprint, Event
from warroom.harness.runtimes.docker import engine
from warroom.harness.runtimes.docker.confinement import LINKS, ROOT, service_of
from warroom.harness.runtimes.docker.engine import api, call
from warroom.harness.runtimes.docker.group import Container, ContainerGroup
from warroom.harness.runtimes.link import SupervisorLink
from warroom.harness.waiting import until

PROJECT, SERVICE, NUMBER, ONE_OFF = (
    f"com.docker.compose.{name}" for name in ("project", "service", "container-number", "oneoff")
)
NETWORK = "shop"
CATCH_UP_DEADLINE_S = 20

Facts = dict[str, Any]


class ComposeGroup(ContainerGroup):
    root = Path(ROOT)

    def __init__(self, blueprint: Blueprint) -> None:
        """Finds the project, and blocks while it asks the engine."""
        super().__init__(blueprint)
        try:
            self.project = api().inspect_container(socket.gethostname())["Config"]["Labels"][PROJECT]
        except (NotFound, KeyError):
            raise HarnessError("--standing compose works only in the api service of docker compose") from None
        self._labels = [f"{PROJECT}={self.project}", f"{ONE_OFF}=False"]
        self._models: dict[str, Facts] = {}
        """This keeps ``docker inspect``'s account of one container of each service, from which others are made."""
        self._signalled: set[str] = set()
        """Someone has asked the engine to signal the containers with these ids, since they last started."""

    async def listen(self) -> None:
        (self.root / LINKS).mkdir(exist_ok=True)
        await super().listen()
        loop = asyncio.get_running_loop()
        engine.follow_events(self._labels, lambda event: loop.call_soon_threadsafe(self._hear, event))

    def _name(self, instance: str, version: str) -> str:
        if instance in self.containers:
            return self.containers[instance].name
        service, _, number = instance.partition("-")
        return f"{self.project}-{service}-{number or 1}"

    def host_name(self, instance: str) -> str:
        """Returns the name by which the network knows an instance. A scaled service's own name means any of them."""
        return self._name(instance, "") if "-" in instance else instance

    def _instance_of(self, labels: dict[str, str]) -> str:
        """Returns the instance that a container stands for. Raises Refused if the stack can have no such instance."""
        service, number = labels.get(SERVICE, ""), int(labels.get(NUMBER, 1))
        if labels.get(PROJECT) != self.project or labels.get(ONE_OFF) != "False" or not self._is_ours(service):
            raise Refused("this container is no instance of the stack")
        if service not in self.initial_instances:
            if number > MAX_REPLICAS:
                raise Refused(f"{service} can have {MAX_REPLICAS} instances at most")
            return f"{service}-{number}"
        if number > 1:
            raise Refused(f"{service} runs as one instance, and cannot be scaled")
        return service

    def _is_ours(self, service: str) -> bool:
        return service == HOST or service in self.blueprint.services

    async def _identify(self, name: str) -> tuple[str, Facts]:
        if not re.fullmatch(r"[0-9a-f]{12}", name):
            raise Refused("the host name of a container of the stack must be its id")
        facts = await call(api().inspect_container, name)
        instance = self._instance_of(facts["Config"]["Labels"])
        if facts["State"]["Running"] and not self.link(instance):
            self._adopt(instance, facts)
        return instance, facts

    def _adopt(self, instance: str, facts: Facts) -> None:
        self._models[service_of(instance)] = facts
        if instance not in self.containers or self.containers[instance].id != facts["Id"]:
            self.containers[instance] = Container(facts["Id"], "")
        container = self.containers[instance]
        container.name = facts["Name"].lstrip("/")
        container.ip = facts["NetworkSettings"]["Networks"].get(f"{self.project}_{NETWORK}", {}).get("IPAddress", "")

    def _linked(self, instance: str, link: SupervisorLink) -> None:
        self._signalled.discard(self.containers[instance].id)
        link.on_disturbed = lambda program: self.on_event(Event("killed", instance, program))

    def _hear(self, event: Facts) -> None:
        """Takes one of the engine's events, and reports it unless the harness has caused it."""
        if event["Action"] == "start":
            with contextlib.suppress(Refused):
                started = self._instance_of(event["Actor"]["Attributes"])
                if not (self.link(started) or (started in self.containers and self.containers[started].booted)):
                    self.on_event(Event("starting", started))
            return
        named = {container.id: instance for instance, container in self.containers.items()}
        if (instance := named.get(event["Actor"]["ID"])) is None:
            return
        container = self.containers[instance]
        if event["Action"] == "destroy":
            del self.containers[instance]
            self.on_event(Event("removed", instance))
        elif container.link and event["timeNano"] > container.linked_at_ns:  # Or the harness did it, or it is past.
            match event["Action"]:
                case "kill":
                    self._signalled.add(container.id)
                case "die" if container.id in self._signalled:
                    container.link, container.paused = None, False
                    self.on_event(Event("stopped", instance))
                case "pause":
                    container.paused = True
                    container.link.give_up_waiting()
                    self.on_event(Event("paused", instance))
                case "unpause":
                    container.paused = False
                    self.on_event(Event("unpaused", instance))

    def _listed(self) -> list[Facts]:
        listed = api().containers(all=True, filters={"label": self._labels})
        return [each for each in listed if self._is_ours(each["Labels"][SERVICE])]

    async def catch_up(self) -> None:
        async def agrees() -> bool:
            states = {each["Id"]: each["State"] for each in await call(self._listed)}
            known = {each.id: self._state(instance) for instance, each in self.containers.items()}
            up = {each: state for each, state in states.items() if state in ("running", "paused")}
            return known.keys() <= states.keys() and up == {each: state for each, state in known.items() if state}

        await until(agrees, CATCH_UP_DEADLINE_S)

    def _state(self, instance: str) -> str:
        if not self.link(instance):
            return ""
        return "paused" if self.is_paused(instance) else "running"

    def _create(self, instance: str, name: str) -> str:
        """Makes a container as compose would have, so that compose lists, scales and removes it like its own."""
        service, _, number = instance.partition("-")
        if (model := self._models.get(service)) is None:
            raise HarnessError(f"the compose project {self.project} has no {service} container; run docker compose up")
        config = {key: value for key, value in model["Config"].items() if key not in ("Hostname", "MacAddress")}
        labels = config["Labels"] | {NUMBER: number or "1"}
        labels.pop("com.docker.compose.replace", None)
        first_network = {model["HostConfig"]["NetworkMode"]: {"Aliases": [service]}}
        config |= {"Labels": labels, "HostConfig": model["HostConfig"]}
        created = api().create_container_from_config(  # type: ignore[no-untyped-call]
            config | {"NetworkingConfig": {"EndpointsConfig": first_network}}, name
        )
        for network in model["NetworkSettings"]["Networks"].keys() - first_network:
            api().connect_container_to_network(created["Id"], network, aliases=[service])
        return str(created["Id"])

    async def power_off(self, instance: str, *, discard: bool) -> None:
        """Keeps the first container of each service, so that there is always one to make others from."""
        await super().power_off(instance, discard=discard and instance not in self.initial_instances)

    async def reset(self) -> None:
        """Leaves one running container of each service, with no program in it, and an empty folder."""
        await asyncio.gather(*map(self._put_right, await call(self._listed)))
        await self._discard_added()
        await asyncio.gather(*map(self._clear, self.initial_instances))
        self.image = self._models[HOST]["Config"]["Image"]
        await call(self._empty_folder)

    async def _put_right(self, listed: Facts) -> None:
        """Undoes what a person may have done to a container, other than stopping it."""
        try:
            instance = self._instance_of(listed["Labels"])
        except Refused:
            await call(engine.remove, listed["Id"])
            return
        if listed["State"] == "paused":
            await call(api().unpause, listed["Id"])
        network = f"{self.project}_{NETWORK}"
        if network not in listed["NetworkSettings"]["Networks"]:
            await call(api().connect_container_to_network, listed["Id"], network, aliases=[service_of(instance)])
        self._adopt(instance, await call(api().inspect_container, listed["Id"]))
        self.containers[instance].paused = False

    async def _clear(self, instance: str) -> None:
        if instance in self.containers and self.containers[instance].had_shell:
            await self.power_off(instance, discard=False)
        link = await self.power_on(instance)
        await asyncio.gather(*(link.call("stop", name=name) for name in list(link.running)))
        await link.call("kill_strays")
