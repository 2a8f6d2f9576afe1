"""A server's sessions: who has one, how many there may be, and when an abandoned one ends."""

import asyncio
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from starlette.requests import HTTPConnection

from warroom.env_api.hosting.standing import Standing
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.pool import Pool

SESSION_HEADER = "X-Session-Id"
MAX_SESSION_ID_CHARS = 200
MAX_ENDED_SESSIONS = 256
"""This many ended HTTP sessions are kept, so that their grades can still be fetched. They hold no stack."""


class Sessions:
    def __init__(
        self, application: Application, pool: Pool, idle_limit_s: float, standing_runtime: str | None = None
    ) -> None:
        self.application = application
        self.pool = pool
        self.standing_runtime = standing_runtime
        self.standing: Standing | None = None
        self.all: set[Session] = set()
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        stacks = Gauge("warroom_stacks_in_use", "Stacks that sessions hold", registry=self.registry)
        stacks.set_function(lambda: pool.in_use)
        self._expired = Counter("warroom_sessions_expired", "Sessions ended for silence", registry=self.registry)
        self.idle_limit_s = idle_limit_s
        self._named: dict[str, Session] = {}
        self._expiring: dict[Session, bool] = {}
        """Each session that expires is mapped to whether its episode is then graded."""

    def open(self, session: Session | None = None, *, expires: bool = False, graded: bool = False) -> Session:
        """Registers a session and returns it. With none given it makes one, or raises Full.

        A session that ``expires`` loses its episode after a long silence. If it is ``graded``, the episode is graded
        as it stands instead, so that silence is no way out of a bad score.
        """
        if session is None:
            self.pool.check_room()
            session = Session(self.application, self.pool)
        self.all.add(session)
        if expires:
            self._expiring[session] = graded
        return session

    async def close(self, session: Session) -> None:
        self.all.discard(session)
        self._expiring.pop(session, None)
        await session.close()

    def named(self, request: HTTPConnection, *, keep: bool = False) -> Session:
        """Returns the caller's HTTP session. A new one is remembered only if it is to be kept."""
        name = request.headers.get(SESSION_HEADER, "")
        if len(name) > MAX_SESSION_ID_CHARS:
            raise Refused(f"{SESSION_HEADER} holds at most {MAX_SESSION_ID_CHARS} characters")
        if not name and self.standing:
            return self.standing.session
        if name in self._named or not keep:
            return self._named.get(name) or Session(self.application, self.pool)
        ended = [each for each, session in self._named.items() if not session.running and not session.busy]
        for oldest in sorted(ended, key=lambda each: self._named[each].used_at)[:-MAX_ENDED_SESSIONS]:
            forgotten = self._named.pop(oldest)
            self.all.discard(forgotten)
            self._expiring.pop(forgotten, None)
        self._named[name] = self.open(expires=True)
        return self._named[name]

    async def expire_idle(self) -> None:
        """Ends the episodes that have been silent for too long. It runs for as long as the server does."""
        while True:
            await asyncio.sleep(min(30, self.idle_limit_s / 4))
            for session, graded in list(self._expiring.items()):
                if session.running and not session.busy and time.monotonic() - session.used_at > self.idle_limit_s:
                    self._expired.inc()
                    if graded:
                        await session.grade()
                    else:
                        await session.close(f"the episode was ended after {self.idle_limit_s:g} s of silence")
