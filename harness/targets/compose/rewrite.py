"""Writes the compose file of a copy: the user's own, kept apart from it, with a proxy in front of each service."""

import secrets
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from warroom.harness.targets.compose.leftovers import SIDECAR_IMAGE
from warroom.harness.targets.compose.project import Project, Spec, escaped
from warroom.harness.targets.compose.sidecars.proxy import CONTROL_PORT

DOOR = "warroom-door"
FIRST_DOOR_PORT = 20000
SIDECAR_USER = "61999:61999"
DROPPED = ("container_name", "ports", "profiles", "labels", "label_file", "develop", "mac_address", "links")

Address = tuple[str, int]
"""This is a service, and a port inside its container."""


def proxy_of(service: str) -> str:
    return f"warroom-to-{service}"


class Rewrite:
    def __init__(self, project: Project, folder: Path, entries: Sequence[Address], *, internet: bool) -> None:
        self.project, self.folder = project, folder
        self.token = secrets.token_hex(16)
        routes = dict.fromkeys([*entries, *((name, CONTROL_PORT) for name in project.networked)])
        self.door_ports = {address: port for port, address in enumerate(routes, FIRST_DOOR_PORT)}
        self.copied = self._sources_to_copy()
        """Each folder or file that a container could change is mapped to its place in the copy's folder."""
        self._images = self._built_images()
        services = {name: self._service(name) for name in project.services}
        self.sidecars = {proxy_of(name): self._proxy(name) for name in project.networked} | {DOOR: self._door()}
        self.spec: Spec = {
            "services": services | self.sidecars,
            "networks": {name: _network(internet) for name in project.spec.get("networks", {})} | {DOOR: {}},
            **{kind: _unnamed(project.spec.get(kind, {})) for kind in ("volumes", "secrets", "configs")},
        }

    def _sources_to_copy(self) -> dict[Path, str]:
        """Returns the outermost of the sources that are writable, or that the engine would create."""
        mounts = [(self.project.bind_source(mount), mount) for _, mount in self.project.mounts("bind")]
        sources = {source for source, mount in mounts if not (mount.get("read_only") and source.exists())}
        outermost = sorted(source for source in sources if not sources.intersection(source.parents))
        return {source: f"files/{number}" for number, source in enumerate(outermost)}

    def _built_images(self) -> dict[str, str]:
        """Maps the name of each image that the user's project would build to the copy's name for it."""
        return {
            _tagged(service.get("image") or f"{self.project.spec['name']}-{name}"): self._image_of(name)
            for name, service in self.project.services.items()
            if "build" in service
        }

    def _image_of(self, service: str) -> str:
        return f"{self.folder.name}-{service}".lower()

    def _service(self, name: str) -> Spec:
        original = self.project.services[name]
        service = {key: deepcopy(value) for key, value in original.items() if key not in DROPPED}
        service["logging"] = {"driver": "json-file", "options": {"max-size": "20m"}}
        if "build" in service:
            service |= {"image": self._image_of(name), "pull_policy": "never"}
            service["build"] = {
                key: value for key, value in service["build"].items() if key not in ("tags", "cache_to")
            }
        elif built := self._images.get(_tagged(service["image"])):
            service |= {"image": built, "pull_policy": "never"}
        for mount in service.get("volumes", []):
            if mount["type"] == "bind":
                mount["source"] = escaped(str(self._in_copy(self.project.bind_source(mount))))
        if name in self.project.networked:
            # A fixed address would clash with the user's own running network.
            service["networks"] = {network: {"aliases": self._names(name, network)} for network in service["networks"]}
            service["links"] = self._links(name)
        return service

    def _in_copy(self, source: Path) -> Path:
        for outer, place in self.copied.items():
            if source.is_relative_to(outer):
                return self.folder / place / source.relative_to(outer)
        return source

    def _names(self, name: str, network: str) -> list[str]:
        """Returns the names by which a service is known on a network."""
        service = self.project.services[name]
        aliases = (service["networks"][network] or {}).get("aliases", [])
        container_name = service.get("container_name") or f"{self.project.spec['name']}-{name}-1"
        names = (name, *aliases, container_name, service.get("hostname"))
        return list(dict.fromkeys(filter(None, names)))

    def _links(self, caller: str) -> list[str]:
        """Leads each name that a service could call to that callee's proxy. Docker's DNS asks a link first."""
        services = self.project.services
        links = [
            f"{proxy_of(callee)}:{name}"
            for callee in self.project.networked
            for network in services[callee]["networks"]
            if callee != caller and network in services[caller]["networks"]
            for name in self._names(callee, network)
        ]
        for link in services[caller].get("links", []):
            callee, _, name = link.partition(":")
            if callee in self.project.networked:
                links.append(f"{proxy_of(callee)}:{name or callee}")
        return list(dict.fromkeys(links))

    def _sidecar(self, program: str, *arguments: str) -> Spec:
        source = escaped(str(self.folder / program))
        return {
            "image": SIDECAR_IMAGE,
            "command": ["python", "-S", f"/{program}", *arguments],
            "volumes": [{"type": "bind", "source": source, "target": f"/{program}", "read_only": True}],
            "user": SIDECAR_USER,
            "read_only": True,
            "cap_drop": ["ALL"],
            "security_opt": ["no-new-privileges"],
            # The door is on every network and on one that leads out, so it must not act as a router.
            "sysctls": {"net.ipv4.ip_unprivileged_port_start": "0", "net.ipv4.ip_forward": "0"},
        }

    def _proxy(self, service: str) -> Spec:
        """Returns a proxy. It sees the machine's processes, where any user may read the ports of the service."""
        networks = list(self.project.services[service]["networks"])
        return self._sidecar("proxy.py") | {"networks": networks, "pid": "host", "environment": {"TOKEN": self.token}}

    def _door(self) -> Spec:
        routes = [f"{own}:{proxy_of(service)}:{port}" for (service, port), own in self.door_ports.items()]
        return self._sidecar("door.py", *routes) | {
            "networks": [DOOR, *self.project.spec.get("networks", {})],
            "ports": [f"127.0.0.1::{port}" for port in self.door_ports.values()],
            "dns": ["127.0.0.1"],  # Nothing answers there, so no name leads outside the copy.
        }


def _network(internet: bool) -> Spec:
    """Returns a network which, unless asked, has no route out and on which the machine has no address."""
    return {} if internet else {"internal": True, "driver_opts": {"com.docker.network.bridge.inhibit_ipv4": "true"}}


def _unnamed(parts: dict[str, Spec]) -> dict[str, Spec]:
    return {name: {key: value for key, value in part.items() if key != "name"} for name, part in parts.items()}


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
