"""Finds what would let a copy reach the machine, or the user's own containers and data."""

import contextlib
import os
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from warroom.harness.errors import Refused
from warroom.harness.targets.compose.project import Project, Spec

MAX_COPIED_BYTES = 2 * 2**30
MAX_SEARCHED_FILES = 200_000
MACHINE_WIDE_CAPABILITIES = {
    *("ALL", "BPF", "DAC_READ_SEARCH", "MAC_ADMIN", "MAC_OVERRIDE"),
    *("SYS_ADMIN", "SYS_BOOT", "SYS_MODULE", "SYS_RAWIO", "SYS_TIME"),
}
ENGINE_SOCKETS = ("/var/run/docker.sock", "~/.docker/run/docker.sock", "/run/containerd/containerd.sock")
KERNEL_FOLDERS = ("/dev", "/proc", "/sys")


def refuse_hazards(project: Project) -> None:
    """Raises Refused, with each service and reason, unless a copy of the project can be kept apart."""
    found = [f"{name} {hazard}" for name, service in project.services.items() for hazard in _hazards(project, service)]
    found += [f"{name} {hazard}" for name, mount in project.mounts("bind") if (hazard := _of_bind(project, mount))]
    if found:
        raise Refused(
            f"this application cannot be copied safely: {'; '.join(found)}. "
            "Take that out with an override file, or put the service in a profile"
        )


def _hazards(project: Project, service: Spec) -> Iterator[str]:
    hooks = [*service.get("post_start", []), *service.get("pre_stop", []), *service.get("pre_start", [])]
    build = service.get("build", {})
    if any(each.get("privileged") for each in (service, build, *hooks)):
        yield "is privileged"
    if service.get("use_api_socket"):
        yield "uses the Docker socket"
    if service.get("provider") or service.get("models"):
        yield "is run by a provider outside Docker's containers"
    if service.get("devices") or service.get("device_cgroup_rules"):
        yield "uses a device of the machine"
    for capability in service.get("cap_add", []):
        if capability.upper().removeprefix("CAP_") in MACHINE_WIDE_CAPABILITIES:
            yield f"has the capability {capability}"
    mode = service.get("network_mode", "none")
    if mode != "none" and not mode.startswith("service:"):
        yield "uses host networking" if mode == "host" else f"has network_mode: {mode}, which other containers share"
    for key in ("pid", "ipc", "uts", "cgroup", "userns_mode"):
        if service.get(key, "").startswith(("host", "container:")):
            yield f"has {key}: {service[key]}"
    outsiders = [each for each in service.get("volumes_from", []) if each.startswith("container:")]
    for outsider in (*outsiders, *service.get("external_links", [])):
        yield f"uses {outsider}, which is outside the application"
    for name in service.get("networks", {}):
        network = project.spec["networks"][name]
        if network.get("external"):
            yield f"uses the external network {name}"
        elif network.get("driver", "bridge") != "bridge":
            yield f"uses the network {name}, whose driver is {network['driver']}"
    for mount in service.get("volumes", []):
        if mount["type"] == "volume" and (name := mount.get("source")):
            volume = project.spec["volumes"][name]
            options = volume.get("driver_opts", {})
            if volume.get("external"):
                yield f"uses the external volume {name}"
            elif volume.get("driver", "local") != "local" or (options and options.get("type") != "tmpfs"):
                yield f"uses the volume {name}, whose driver keeps its data elsewhere"
        elif mount["type"] == "npipe":
            yield f"mounts the pipe {mount['source']}"
    for kind in ("secrets", "configs"):
        for each in service.get(kind, []):
            if (file := project.spec[kind][each["source"]].get("file")) and Path(file).is_socket():
                yield f"mounts the socket {file}"


def _of_bind(project: Project, mount: Spec) -> str | None:
    source = project.bind_source(mount)
    sockets = [*ENGINE_SOCKETS, os.environ.get("DOCKER_HOST", "").partition("unix://")[2]]
    if any(Path(each).expanduser().resolve().is_relative_to(source) for each in sockets if each):
        return f"mounts the Docker socket ({mount['source']})"
    if source.exists() and not (source.is_dir() or source.is_file()):
        return f"mounts the socket or device {source}"
    if mount.get("read_only"):  # A socket can be used through such a mount, unless it leads into a copied folder.
        copied = [project.bind_source(each) for _, each in project.mounts("bind") if not each.get("read_only")]
        if not any(map(source.is_relative_to, copied)) and (socket := _socket_in(source)):
            return f"mounts the socket {socket}"
    else:
        if any(source == Path(each) or source.is_relative_to(each) for each in KERNEL_FOLDERS):
            return f"may write to {source}"
        if _is_larger(source, MAX_COPIED_BYTES):
            return f"may write to {source}, which is too large to copy (over {MAX_COPIED_BYTES >> 30} GB)"
    return None


def _socket_in(source: Path) -> str | None:
    """Returns a socket at any depth of a folder. A link to one is harmless, since it is followed in the container."""
    files = (os.path.join(folder, name) for folder, _, names in os.walk(source) for name in names)
    for file in islice(files, MAX_SEARCHED_FILES):
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.lstat(file).st_mode):
                return file
    return None


def _is_larger(source: Path, limit_bytes: int) -> bool:
    total = source.stat().st_size if source.is_file() else 0
    for folder, _, names in os.walk(source):
        total += sum(path.stat().st_size for name in names if os.path.isfile(path := Path(folder, name)))
        if total > limit_bytes:
            break
    return total > limit_bytes
