"""Calls to the Docker engine."""

import asyncio
import contextlib
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, ParamSpec, TypeVar

import docker
from docker.errors import APIError, DockerException

from warroom.harness.errors import HarnessError

P = ParamSpec("P")
T = TypeVar("T")
PARALLEL_CALLS = 32
DEADLINE_S = 120

threads = ThreadPoolExecutor(PARALLEL_CALLS, "docker")


@cache
def api() -> docker.APIClient:
    try:
        return docker.from_env(version="auto", timeout=DEADLINE_S, max_pool_size=PARALLEL_CALLS).api
    except DockerException as error:
        raise HarnessError(
            f"no Docker engine answers; start one that this user may use, or choose the local runtime ({error})"
        ) from error


def _start_afresh() -> None:
    """Gives a forked child threads and connections of its own, since it cannot use its parent's."""
    global threads
    threads = ThreadPoolExecutor(PARALLEL_CALLS, "docker")
    api.cache_clear()


os.register_at_fork(after_in_child=_start_afresh)


async def call(function: Callable[P, T], *arguments: P.args, **options: P.kwargs) -> T:
    """Runs one of the SDK's blocking calls."""
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, partial(function, *arguments, **options))
    except (DockerException, OSError) as error:
        raise HarnessError(f"Docker: {getattr(error, 'explanation', None) or error}") from error


def remove(container: str) -> None:
    """Removes a container. One that is gone, or is being removed already, is no error."""
    try:
        api().remove_container(container, force=True, v=True)
    except APIError as error:
        if error.status_code not in (404, 409):
            raise


def stop(container: str) -> None:
    with contextlib.suppress(docker.errors.NotFound):
        api().stop(container, timeout=10)


def is_running(container: str) -> bool:
    with contextlib.suppress(docker.errors.NotFound):
        return bool(api().inspect_container(container)["State"]["Running"])
    return False


def follow_events(labels: list[str], receive: Callable[[dict[str, Any]], object]) -> None:
    """Hands the events of the containers with these labels to a function, on a thread that ends with the process."""
    wanted = {"type": "container", "label": labels, "event": ["start", "kill", "die", "pause", "unpause", "destroy"]}

    def follow(since_ns: int) -> None:
        while True:
            with contextlib.suppress(DockerException, OSError):
                since: Any = "{}.{:09d}".format(*divmod(since_ns, 10**9))
                for event in api().events(since, filters=wanted, decode=True):
                    since_ns = event["timeNano"] + 1
                    receive(event)
            time.sleep(1)

    threading.Thread(target=follow, args=[time.time_ns()], name="docker events", daemon=True).start()


def ran_out_of_memory(container: str) -> bool:
    """Says whether the kernel has killed a process at the container's own limit, as far as the engine can tell."""
    with contextlib.suppress(DockerException, OSError):
        return bool(api().inspect_container(container)["State"]["OOMKilled"])
    return False
