"""Who plays an evaluation's episodes: processes of this machine, or a Ray cluster. Both run ``play_job``."""

import contextlib
import logging
import multiprocessing
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, replace
from functools import cache, partial
from urllib.parse import urlsplit

from warroom.agents.agent import Agent
from warroom.agents.clients import LocalClient
from warroom.agents.evaluation.agent_process import AgentProcess, Killed, end_with_parent, sigint_blocked
from warroom.agents.play import Played, play
from warroom.agents.roster import SCRIPTED
from warroom.faults.application import Application
from warroom.faults.registry import built_in, faults
from warroom.harness import host_limits
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.records.history import Level
from warroom.harness.records.options import Options


@dataclass(frozen=True)
class Job:
    application: Application
    agent: Agent
    options: Options
    level: Level
    runtime: str
    deadline_s: int
    last_try: bool


@dataclass(frozen=True)
class Outcome:
    played: Played | None
    seconds: float = 0
    problem: str = ""
    """If the episode could not be played, this says why."""


@dataclass(frozen=True)
class Workers:
    slots: int
    """This many jobs may be handed in at once."""
    submit: Callable[[Job], Future[Outcome]]
    """This starts a job. The future that it returns fails only if the worker was lost."""


@cache
def _agent_process() -> AgentProcess:
    return AgentProcess()


def _isolated(job: Job) -> Agent:
    """Returns the job's agent, moved to another process. Warroom's own scripts neither hang nor exit, so they stay."""
    if job.agent.name in SCRIPTED and faults() == built_in():
        return job.agent
    if not _agent_process().alive:
        _agent_process.cache_clear()
    return replace(job.agent, play=partial(_agent_process().play, job.agent, job.deadline_s, job.last_try))


def play_job(job: Job) -> Outcome:
    began = time.monotonic()
    try:
        return Outcome(
            play(_isolated(job), LocalClient(job.runtime, job.application), job.options, job.level),
            time.monotonic() - began,
        )
    except (HarnessError, Refused, OSError) as error:
        if isinstance(error, Killed) and not job.last_try:
            os._exit(1)  # This machine may be in trouble, so the episode is handed out again as for a lost worker.
        return Outcome(None, time.monotonic() - began, str(error))


def default_jobs() -> int:
    """Returns three jobs for two cores, since an episode also waits for programs to start and requests to time out."""
    cores = host_limits.cores()
    return cores + (cores + 1) // 2


@contextlib.contextmanager
def processes(jobs: int | None) -> Iterator[Workers]:
    """Yields local workers. Each has an executor to itself, so that the loss of one spoils no other's episode."""
    host_limits.raise_open_files_limit()
    latest: dict[ProcessPoolExecutor, Future[Outcome]] = {}
    others = set(multiprocessing.active_children())

    def submit(job: Job) -> Future[Outcome]:
        executor = next((each for each, future in latest.items() if future.done()), None)
        if executor:
            try:
                latest[executor] = executor.submit(play_job, job)
                return latest[executor]
            except BrokenProcessPool:
                del latest[executor]
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), end_with_parent)
        with sigint_blocked():
            latest[executor] = executor.submit(play_job, job)
        return latest[executor]

    try:
        yield Workers(jobs or default_jobs(), submit)
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        for executor in latest:
            executor.shutdown()


def _check_reachable(address: str) -> None:
    """Raises at once if nothing listens at the address. Ray itself would go on trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise Refused(f"--ray takes HOST:PORT or auto, not {address[:100]!r}") from None
    except OSError as error:
        raise HarnessError(f"no Ray cluster answers at {address}: {error.strerror or error}") from error


@contextlib.contextmanager
def cluster(address: str, jobs: int | None) -> Iterator[Workers]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise Refused("--ray needs Ray: in a clone, run pip install '.[ray]'") from None
    if address != "auto":
        _check_reachable(address)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:  # A wrong token, version or address: each has a type of its own.
        raise HarnessError(f"cannot join the Ray cluster at {address}: {error}") from error
    try:
        task = ray.remote(num_cpus=1, max_retries=0)(play_job)
        # Twice the cores, so that none waits for its next job.
        yield Workers(
            jobs or max(1, 2 * int(ray.cluster_resources().get("CPU", 0))), lambda job: task.remote(job).future()
        )
    finally:
        ray.shutdown()
