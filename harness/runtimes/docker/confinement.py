"""What each container of a stack may see and do. A test holds ``docker-compose.yml`` to this."""

import os
from typing import Any

from warroom.harness.runtimes.base import HOST, LOG_FOLDER, Blueprint
from warroom.services.conventions import NOBODY, UNITS_FOLDER

ROOT = "/stack"
PREFIX = "/usr/local/servers"
GUEST = 65533
"""This user runs the shell beside Postgres and Redis, whose own user could make itself their superuser."""
MAX_PIDS = 256
HOST_MEMORY_MB = 192
LOGGING = {"type": "json-file", "config": {"max-size": "10m", "max-file": "2"}}

LINKS = "run/links"
OUTSIDE = "opt/.network"
"""This folder holds the programs that stand for the world outside the stack."""


def secret_folders(blueprint: Blueprint) -> list[str]:
    """Returns the folders of the stores' full configs, which hold the administrators' passwords."""
    return [f"run/{store}" for store in blueprint.stores]


def folders(blueprint: Blueprint) -> list[str]:
    """Returns the folders that containers mount or cover, which must stay the same folders. Parents come first."""
    states = [each.state_folder for each in blueprint.services.values() if each.state_folder and not each.is_store]
    under_run = [LINKS, UNITS_FOLDER, *secret_folders(blueprint)]
    return ["etc", "opt", OUTSIDE, "run", *under_run, "var", LOG_FOLDER, "var/lib", *states]


def service_of(instance: str) -> str:
    return instance.partition("-")[0]


def user() -> tuple[int, int]:
    """Returns the containers' user and group, whose files the harness must be able to replace and remove."""
    return (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())


def parts(blueprint: Blueprint, service: str) -> dict[str, bool]:
    """Maps each part of the stack's folder that a service's containers mount to whether they may write there."""
    mounted = {"etc": True, "opt": False, "run": False, LOG_FOLDER: True}
    if service != HOST and (state := blueprint.services[service].state_folder):
        mounted[state] = True
    return mounted


def scratch(blueprint: Blueprint, service: str) -> dict[str, str]:
    """Returns a service's tmpfs mounts: ``/tmp``, and empty covers over what it must not read."""
    covered = [folder for folder in secret_folders(blueprint) if folder != f"run/{service}"]
    if service != HOST:
        covered.append(OUTSIDE)
    return {"/tmp": "size=16m,mode=1777"} | {f"{ROOT}/{folder}": "ro,size=4k" for folder in covered}


def limits(blueprint: Blueprint, service: str) -> dict[str, Any]:
    memory = f"{HOST_MEMORY_MB if service == HOST else blueprint.services[service].memory_limit_mb}m"
    return {
        "read_only": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
        "pids_limit": MAX_PIDS,
        "mem_limit": memory,
        "memswap_limit": memory,
        "log_config": LOGGING,
    }
