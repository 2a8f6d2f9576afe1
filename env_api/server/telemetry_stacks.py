"""The server's stacks as the providers see them: each has an id, and its new lines go to the spool."""

import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from weakref import WeakKeyDictionary

from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import Session
from warroom.harness.episode.episode import Episode
from warroom.harness.errors import WrongMoment
from warroom.harness.target import Target
from warroom.observability.log_folder import Texts
from warroom.observability.providers import Providers
from warroom.observability.search import Subject

SHOWN_AFTER_S = 5
"""Prometheus sees a session's stack after this long. Most training episodes end sooner, and would clutter it."""
RENEWAL_S = 60
"""The standing stack's last signals stand for this long while it is renewed. Then they go, and alerts fire."""


def _as_seen(target: Target, texts: Texts) -> Texts:
    return {instance: target.as_seen(text.decode(errors="replace")).encode() for instance, text in texts.items()}


def _episode(session: Session) -> Episode | None:
    with contextlib.suppress(WrongMoment):
        return session.episode
    return None


class Stacks:
    def __init__(self, sessions: Sessions, providers: Providers) -> None:
        self._sessions, self._providers = sessions, providers
        self._ids: WeakKeyDictionary[Target, str] = WeakKeyDictionary()
        self._shown_from: dict[Target, float] = {}
        self._demos: WeakKeyDictionary[Session, tuple[Target, Episode | None]] = WeakKeyDictionary()

    @contextlib.asynccontextmanager
    async def watch(self, target: Target) -> AsyncIterator[None]:
        logs = target.logs
        if shipper := self._providers.shipper:
            logs.follow(lambda texts: shipper.spool.add(self.subject(target).stack_id, _as_seen(target, texts)))
        else:
            logs.keep_after_close()
        self._shown_from[target] = time.monotonic() + SHOWN_AFTER_S
        try:
            yield
        finally:
            del self._shown_from[target]

    def subject(self, target: Target) -> Subject:
        standing = self._sessions.standing is not None and self._sessions.standing.pool.target is target
        # The id is drawn from nothing of the episode, and so tells nothing of it.
        stack_id = self._ids.setdefault(target, f"{'standing' if standing else 'session'}_{secrets.token_hex(6)}")
        return Subject(
            stack_id,
            standing,
            log_texts=lambda: _as_seen(target, target.logs.recent()),
            signals=lambda: [(each.at_s, each.signals) for each in target.measurements],
        )

    def of(self, session: Session) -> Target | None:
        """Returns the stack of the session's newest episode or demonstration. No caller can name another."""
        if self._sessions.standing and session is self._sessions.standing.session:
            return self._sessions.standing.pool.target
        episode = _episode(session)
        demo, episode_then = self._demos.get(session, (None, None))
        if demo and episode is episode_then and not session.running:
            return demo
        return episode.target if episode else None

    def note_demo(self, session: Session, demo: Target) -> None:
        if not session.running:
            self._demos[session] = (demo, _episode(session))

    def show_now(self, target: Target) -> None:
        if target in self._shown_from:
            self._shown_from[target] = 0

    def for_prometheus(self) -> Iterator[Subject]:
        standing = self._sessions.standing.pool.target if self._sessions.standing else None
        if standing and (standing.logs.live or time.time() - standing.latest.at_s < RENEWAL_S):
            yield self.subject(standing)
        if self._providers.metrics.name == "prometheus":
            for target, shown_from in self._shown_from.items():
                if target is not standing and shown_from <= time.monotonic():
                    yield self.subject(target)
