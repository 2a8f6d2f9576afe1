"""Gathers the changes by hand, in the order in which they were made."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any

from redis import RedisError

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import LOG_FOLDER, Event
from warroom.harness.target import HandChange
from warroom.harness.targets.shop.by_hand import containers, redis_cli
from warroom.harness.targets.shop.by_hand.configs import ConfigWatch
from warroom.harness.targets.shop.by_hand.containers import Burst
from warroom.harness.targets.shop.by_hand.psql import PsqlLog
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.handlers.sql_text import reloads_settings
from warroom.harness.targets.shop.layout import CONFIGS, POSTGRES, ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until
from warroom.services.conventions import job_key

SCAN_EVERY_S = 0.2
SAVE_DEADLINE_S = 2
MAX_KEPT = 1000

logger = logging.getLogger(__name__)


class HandWatch:
    """On a public stack it sees every kind of change. On another it sees only a container that is started again."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._found: deque[HandChange | Burst] = deque(maxlen=MAX_KEPT)
        self._configs = ConfigWatch(stack, self._found.append)
        self._logs: list[PsqlLog] = []
        self.on_job_edit: Callable[[ServiceName], None] = lambda _: None
        self._following: set[asyncio.Task[None]] = set()
        self._watching: set[asyncio.Task[None]] = set()
        self._in_shell = False
        self.last_event_at_s = 0.0
        stack.runtime.on_event = self._hear
        if stack.runtime.is_public:
            self._logs = [PsqlLog(each, stack.files.path(f"{LOG_FOLDER}/{each}.log")) for each in POSTGRES]
            self._spawn(self._watching, self._scan_for_ever())
            self._spawn(self._watching, redis_cli.monitor(stack, self._found.append))

    async def close(self) -> None:
        tasks = self._following | self._watching
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        while self._logs:
            self._logs.pop().close()

    async def take(self, *, wait: bool) -> list[HandChange]:
        """Returns the changes that are complete. With ``wait`` it first lets all that is under way complete."""
        if wait:
            await self._stack.runtime.catch_up()
            while self._following:
                await asyncio.wait(self._following)
        await until(self._scan, SAVE_DEADLINE_S)
        taken: list[HandChange] = []
        while self._found:
            if isinstance(first := self._found[0], HandChange):
                taken.append(first)
            elif wait or (first.is_over and not self._following):
                taken += first.changes()
            else:
                break
            self._found.popleft()
        return taken

    @contextlib.asynccontextmanager
    async def excusing_shell(self) -> AsyncIterator[None]:
        """Leaves what a shell action does to that action, and lets no outside client's order be taken for its work."""
        async with self._stack.runtime.holding_outsiders():
            await self._scan()
            with self._configs.excusing(CONFIGS if self._stack.runtime.is_public else ()):
                self._in_shell = True
                try:
                    yield
                finally:
                    self._in_shell = False
                    for log in self._logs:  # It could have written lines that look like psql's.
                        log.read()

    @contextlib.asynccontextmanager
    async def excusing_jobs(self) -> AsyncIterator[None]:
        """Leaves to the scheduled jobs that are due what happens meanwhile to the config files that they name."""
        stack, paths = self._stack, set[str]()
        for name in stack.jobs.periods_s.keys() - stack.jobs.paused if stack.runtime.is_public else ():
            if named := {path for path in CONFIGS if path.lstrip("/") in stack.jobs.source(name)}:
                with contextlib.suppress(RedisError):
                    last_period = await stack.redis("GET", job_key(name))
                    if last_period != b"%d" % (stack.now_s // stack.jobs.periods_s[name]):
                        paths |= named
        with self._configs.excusing(paths):
            yield
        for path in paths:
            self.on_job_edit(CONFIGS[path])

    @staticmethod
    def _spawn(tasks: set[asyncio.Task[None]], work: Coroutine[Any, Any, None]) -> None:
        tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(tasks.discard)

    def _hear(self, event: Event) -> None:
        if not (self._in_shell and event.kind == "killed"):
            self.last_event_at_s = time.time()
            self._spawn(self._following, self._follow(event))

    async def _follow(self, event: Event) -> None:
        async with self._stack.moving_containers:
            await until(self._scan, SAVE_DEADLINE_S)  # An edit comes before the restart that applies it.
            service = containers.service_of(event)
            bursts = (each for each in self._found if isinstance(each, Burst) and each.service is service)
            if (burst := next((each for each in bursts if not each.is_over), None)) is None:
                self._found.append(burst := Burst(self._stack, service))
            burst.add(event)
            try:
                await containers.follow(self._stack, event)
            except (HarnessError, Refused) as error:
                logger.warning("warroom: %s was %s by hand, and then: %s", event.instance, event.kind, error)

    async def _scan_for_ever(self) -> None:
        while True:
            await asyncio.sleep(SCAN_EVERY_S)
            try:
                await self._scan()
            except Exception:
                logger.exception("Changes by hand could not be looked for")

    async def _scan(self) -> bool:
        """Looks for edits and statements, and returns False while a file is being saved."""
        if not self._stack.runtime.is_public or self._in_shell:
            return True
        if not self._configs.scan():
            return False
        for log in self._logs:
            changes = list(log.changes(log.read()))
            self._found += changes
            self._stack.database.stream_may_resume |= bool(changes)
            if any(reloads_settings(change.action.query) for change in changes):
                with contextlib.suppress(*UNREACHABLE):  # It may have come before the edit was passed on.
                    await self._stack.drivers[log.server].reload([])
        return True
