"""Finds a runtime by its name."""

from warroom.harness.errors import Refused
from warroom.harness.runtimes.base import Runtime
from warroom.harness.runtimes.local import LocalRuntime

RUNTIMES = ("local", "docker")
COMPOSE = "compose"
"""Only a standing stack can use this runtime, since the project has one set of containers."""


def check_runtime(name: str) -> None:
    if name not in RUNTIMES:
        raise Refused(f"unknown runtime {name!r}; choose from: {', '.join(RUNTIMES)}")


def runtime_named(name: str) -> type[Runtime]:
    if name == "local":
        return LocalRuntime
    from warroom.harness.runtimes import docker  # Its SDK is slow to import.

    return docker.ComposeRuntime if name == COMPOSE else docker.DockerRuntime
