"""Checks whether this machine can run Warroom, by trying."""

import shutil
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import docker
import psutil

from warroom.env_api.library import make_env
from warroom.faults.registry import broken_plug_ins, faults
from warroom.faults.tasks import broken_task_files, tasks
from warroom.harness import host_limits
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes import folders, programs

STACK_MEMORY_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    needed: bool
    """This is true if episodes cannot run unless the check passes."""
    detail: str


def _catalogue() -> str:
    if problems := [*broken_plug_ins().values(), *broken_task_files().values()]:
        raise HarnessError("; ".join(problems))
    return f"{len(faults())} faults and {len(tasks())} tasks load"


def _disk() -> str:
    folder = folders.StackFolder()
    folder.remove()
    return f"{shutil.disk_usage(folder.path.parent).free >> 20} MB free in {folder.path.parent}"


def _memory() -> str:
    available = psutil.virtual_memory().available
    if available < STACK_MEMORY_BYTES:
        raise HarnessError(f"{available >> 20} MB available, and a stack needs about {STACK_MEMORY_BYTES >> 20} MB")
    return f"{available >> 20} MB available, {host_limits.cores()} cores"


def _programs() -> str:
    return f"Postgres, Redis and nginx are in {programs.programs()}"


def _docker() -> str:
    try:
        return f"engine {docker.from_env(version='auto', timeout=10).version()['Version']} answers"
    except (docker.errors.DockerException, OSError) as error:
        raise HarnessError(f"no engine answers, and --runtime docker needs one: {error}") from error


def _port(port: int) -> str:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise HarnessError(f"{port} is taken or not allowed; give warroom up another with --port") from error
    return f"{port} is free"


def _episode(runtime: str) -> str:
    with make_env("easy_1", seed=0, runtime=runtime) as env:
        env.reset()
        grade = env.get_grade()
    if grade["score"] is None:
        raise HarnessError(grade["reasons"][0])
    return f"a {runtime} stack was built, broken and graded"


def examine(runtime: str, port: int) -> Iterator[Finding]:
    checks: list[tuple[str, bool, Callable[[], str]]] = [
        ("catalogue", True, _catalogue),
        ("disk", True, _disk),
        ("memory", True, _memory),
    ]
    if runtime == "local":
        checks.append(("programs", True, _programs))
    checks += [
        ("docker", runtime == "docker", _docker),
        ("port", False, lambda: _port(port)),
        ("episode", True, lambda: _episode(runtime)),
    ]
    for subject, needed, check in checks:
        try:
            yield Finding(subject, True, needed, check())
        except Exception as error:
            yield Finding(subject, False, needed, str(error))
