"""What each container of a stack may see and do. A test holds ``docker-compose.yml`` to this."""

import os
from typing import Any

from warroom.harness.runtimes.base import HOST
from warroom.services.layout import APPS, EDGE_STATE, LOG_FOLDER, NOBODY, POSTGRES, SERVICES, ServiceName

ROOT = "/stack"
PREFIX = "/usr/local/servers"
GUEST = 65533
"""Runs the shell beside Postgres and Redis. Their own user could make itself their superuser."""
STORES = (*POSTGRES, ServiceName.CACHE)
MAX_PIDS = 256
HOST_MEMORY_MB = 192

LINKS = "run/links"
SECRET = tuple(f"run/{store}" for store in STORES)
"""The stores' full configs, which hold the administrators' passwords."""
OUTSIDE = "opt/.network"
"""Programs that stand for the world outside the stack."""
FOLDERS = ("etc", "opt", OUTSIDE, "run", LINKS, *SECRET, "var", LOG_FOLDER, "var/lib", EDGE_STATE)
"""Those that containers mount or cover, and so must stay the same folders. Parents come first."""


def service_of(instance: str) -> str:
    return instance.partition("-")[0]


def user() -> tuple[int, int]:
    """The harness must be able to replace and remove whatever the containers write."""
    return (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())


def parts(service: str) -> dict[str, bool]:
    """The parts of the stack's folder that a service's containers mount, and whether they may write there."""
    mounted = {"etc": service not in STORES, "opt": False, "run": False, LOG_FOLDER: True}
    if service in STORES:
        return mounted | {"var/lib": True}  # A failover moves one server's folder into the other's place.
    return mounted | ({EDGE_STATE: True} if service == ServiceName.EDGE else {})


def scratch(service: str) -> dict[str, str]:
    """Its tmpfs mounts: ``/tmp``, and empty covers over what it must not read."""
    covered = [*(folder for folder in SECRET if folder != f"run/{service}"), *([] if service == HOST else [OUTSIDE])]
    return {"/tmp": "size=16m,mode=1777"} | {f"{ROOT}/{folder}": "ro,size=4k" for folder in covered}


def limits(service: str) -> dict[str, Any]:
    memory = f"{HOST_MEMORY_MB if service == HOST else SERVICES[ServiceName(service)].memory_limit_mb}m"
    return {
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "pids_limit": MAX_PIDS,
        "mem_limit": memory,
        "memswap_limit": memory,
    }


def port_of(instance: str) -> int | None:
    """The port of an instance, or None if that is not an instance's name."""
    service, _, number = instance.partition("-")
    if service not in SERVICES or (not number.isdecimal() if service in APPS else number):
        return None
    return SERVICES[ServiceName(service)].port + int(number or 1) - 1
