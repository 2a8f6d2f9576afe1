"""Episodes in the caller's own process: ``make_async_env``, and ``make_env``, whose calls wait for it."""

import asyncio
import concurrent.futures.thread
import ctypes
import math
import os
import threading
import weakref
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Self, TypeVar

import uvloop

from warroom.env_api.session import Reply, Session, State
from warroom.faults.application import Application
from warroom.faults.shop import SHOP
from warroom.harness.language.action import Action
from warroom.harness.pool import Pool
from warroom.harness.records.history import History
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options

T = TypeVar("T")
Transition = tuple[Observation, float, bool, dict[str, Any]]
"""These are the observation, the reward, whether the episode is done, and the info."""


class _Background:
    """A process's pools, and their loop. Stacks live on a loop of their own, so callers need none and may have one."""

    def __init__(self) -> None:
        self._creating = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self.pools: dict[tuple[Application, str], Pool] = {}

    def submit(self, work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
        if self._loop is None:
            with self._creating:
                if self._loop is None:
                    loop = uvloop.new_event_loop()
                    threading.Thread(target=loop.run_forever, name="warroom", daemon=True).start()
                    self._loop = loop
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def pool(self, application: Application, runtime: str) -> Pool:
        with self._creating:
            if (pool := self.pools.get((application, runtime))) is None:
                pool = self.pools[application, runtime] = application.pool(runtime)
                # Not atexit: closing needs worker threads, and by then Python refuses to give them work.
                threading._register_atexit(self._close_pool, pool)  # type: ignore[attr-defined]
            return pool

    def _close_pool(self, pool: Pool) -> None:
        if self is _background:
            run(pool.close())

    def drop(self, session: Session) -> None:
        if self is _background:
            self.submit(session.close())


def _start_afresh() -> None:
    """Gives a forked child its own loop and pools. It has none of its parent's threads, and must spare its stacks."""
    global _background
    # The parent's connections are never finalised here: that would take them off the epoll set that both share.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_background))
    _background = _Background()


_background = _Background()
os.register_at_fork(after_in_child=_start_afresh)


def run(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine on the stacks' loop, and waits for it."""
    future = _background.submit(work)
    try:
        return future.result()
    except BaseException:
        future.cancel()
        raise


def application_at(target: str | Path | None) -> Application:
    """Returns the compose application in that file or folder, which is run once to learn its links, or the shop."""
    if target is None:
        return SHOP
    from warroom.faults.containers.application import ComposeApplication  # The shop needs no client of Docker.

    return run(ComposeApplication.at(target))


def shared_pool(runtime: str, application: Application = SHOP) -> Pool:
    return _background.pool(application, runtime)


async def _on_stacks_loop(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(_background.submit(work))


async def _to_its_end(work: Coroutine[Any, Any, T]) -> T:
    """Runs work that goes on if its caller is cancelled, since half a step would change the stack off the record."""
    return await asyncio.shield(asyncio.wrap_future(_background.submit(work)))


def _transition(reply: Reply) -> Transition:
    return reply.observation, math.nan if reply.reward is None else reply.reward, reply.done, reply.info


class AsyncEnv:
    """One episode at a time. Any event loop may await it, since the stacks work on a loop of their own."""

    def __init__(self, application: Application, runtime: str, options: dict[str, Any]) -> None:
        self._application, self._runtime, self._options = application, runtime, options
        self._open()

    def _open(self) -> None:
        self._home = _background
        self._pool = shared_pool(self._runtime, self._application)
        self._resets = 0
        self._session = Session(self._application, self._pool, files_too=True)
        # Some trainers drop an environment without closing it.
        weakref.finalize(self, self._home.drop, self._session).atexit = False

    @property
    def session(self) -> Session:
        """Returns the session. In a forked child it is a new one, since the episode stays with the parent."""
        if self._home is not _background:
            self._open()
        return self._session

    async def reset(self, **options: Any) -> Observation:
        """Starts an episode on a new stack. The options given override the environment's own, for this episode."""
        session = self.session
        self._resets += 1
        if self._resets > 1:  # Whoever plays a second episode will want a third.
            self._pool.warm = max(self._pool.warm, 1)
        return await _on_stacks_loop(session.reset(self._options | options))

    async def step(self, action: Action | dict[str, Any] | str) -> Transition:
        """Takes a step. The last reward of an inconclusive episode is NaN, so that it cannot pass for a zero."""
        return _transition(await _to_its_end(self.session.play(action)))

    async def finish(self) -> Transition:
        """Ends an unfinished episode as it stands, with no step. The reward is the part of the score still unpaid."""
        return _transition(await _to_its_end(self.session.finish()))

    async def get_grade(self) -> dict[str, Any]:
        """Ends an unfinished episode, and grades it as it stands."""
        return (await _to_its_end(self.session.grade())).model_dump()

    async def fork(self) -> "AsyncEnv":
        """Returns a new environment at the same step of the same incident. Raises Diverged if the replay differs."""
        fork = AsyncEnv(self._application, self._runtime, self._options)
        await _on_stacks_loop(fork.session.become_fork_of(self.session))
        return fork

    @property
    def state(self) -> State:
        return self.session.state

    @property
    def history(self) -> History:
        """Returns the episode's history. It holds the answer, so keep it from the agent until the episode has ended."""
        return self.session.history

    async def close(self) -> None:
        await _to_its_end(self.session.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Env:
    """An AsyncEnv whose calls block."""

    def __init__(self, inner: AsyncEnv) -> None:
        self._inner = inner

    def reset(self, **options: Any) -> Observation:
        return run(self._inner.reset(**options))

    def step(self, action: Action | dict[str, Any] | str) -> Transition:
        return run(self._inner.step(action))

    def finish(self) -> Transition:
        return run(self._inner.finish())

    def get_grade(self) -> dict[str, Any]:
        return run(self._inner.get_grade())

    def fork(self) -> "Env":
        return Env(run(self._inner.fork()))

    @property
    def session(self) -> Session:
        return self._inner.session

    @property
    def state(self) -> State:
        return self._inner.state

    @property
    def history(self) -> History:
        return self._inner.history

    def close(self) -> None:
        run(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def make_async_env(
    task_id: str | None = None,
    seed: int | None = None,
    runtime: str = "local",
    *,
    target: str | Path | None = None,
    **options: Any,
) -> AsyncEnv:
    """Returns an environment whose ``reset`` takes these options. ``task_id`` may also be a task file's path.

    With ``target``, a compose file or its folder, the incidents are played on copies of that application.
    """
    options |= {"task_id": task_id, "seed": seed}
    Options.parse(options)
    application = application_at(target)
    if task_id:
        application.find_task(task_id, files_too=True)
    return AsyncEnv(application, runtime, options)


def make_env(task_id: str | None = None, seed: int | None = None, runtime: str = "local", **options: Any) -> Env:
    """Returns an environment like that of ``make_async_env``, with blocking calls."""
    return Env(make_async_env(task_id, seed, runtime, **options))
