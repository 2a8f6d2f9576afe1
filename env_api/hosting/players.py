"""Players: untrusted agents, each with a token that steps one episode and shows nothing of its answer."""

import asyncio
import hashlib
import re
import secrets
from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from warroom.env_api import as_text
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import Session
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.records.observation import Observation

MAX_ENDED_PLAYERS = 1024
"""The histories of this many ended episodes are kept for their evaluators."""
SEED_BITS = 53
"""A seed that nobody chose is too large to be found by trying each, and every reader of JSON still gets it exactly."""
ENDED = "The episode has ended."


class View(BaseModel):
    """All that a player is shown."""

    text: str
    """This is the observation as a model reads it."""
    observation: Observation
    done: bool


def _view(observation: Observation, before: Observation | None) -> View:
    if observation.grade is None:
        return View(text=as_text.describe(observation, before), observation=observation, done=False)
    # The rest of a last observation was measured in the hold, and so tells of the grade.
    error = None if observation.grade.score is None else observation.error
    shown = Observation(
        output=observation.output, error=error, current_step=observation.current_step, max_steps=observation.max_steps
    )
    text = "\n".join(filter(None, (shown.output, error and f"ERROR: {error}", ENDED)))
    return View(text=text, observation=shown, done=True)


class Player:
    def __init__(self, session: Session) -> None:
        self.id = uuid4().hex
        self.session = session
        self.history = session.history
        self._shown: Observation | None = None
        self._last: Observation | None = None

    def view(self) -> View:
        """Returns the last observation again, with the page. It measures nothing, so it is no look."""
        return _view(self._last or self.session.episode.observation, None)

    async def retire(self) -> None:
        """Keeps only the history and the last observation of an ended episode, whose audit alone takes megabytes."""
        if self._last is None:
            self._last = self.session.episode.observation
            await self.session.close()

    async def step(self, action: object) -> View:
        """Takes a step, which goes on if the call is cancelled, so that no change goes uncounted."""
        try:
            observation = (await asyncio.shield(self.session.step(action))).observation
        except WrongMoment:
            raise WrongMoment("the episode has ended") from None
        view, self._shown = _view(observation, self._shown), observation
        return view


def _digest(token: str) -> bytes:
    """Returns what a token is filed under, so that the time of a look-up says nothing of any token."""
    return hashlib.sha256(token.encode()).digest()


class Players:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._by_token: dict[bytes, Player] = {}

    async def add(self, options: Mapping[str, Any], token: str | None = None) -> tuple[Player, str]:
        """Starts an episode, and returns its player and the token, which is a new one unless one is given."""
        if token is None:
            token = secrets.token_urlsafe(32)
        self._check_token(token)
        if options.get("seed") is None:
            options = {**options, "seed": secrets.randbits(SEED_BITS)}
        session = self._sessions.open(expires=True, graded=True)
        try:
            await session.reset(options)
            self._check_token(token)
        except BaseException:
            await self._sessions.close(session)
            raise
        session.episode.name_responder("player")
        self._by_token[_digest(token)] = player = Player(session)
        await self._tidy_up()
        return player, token

    async def _tidy_up(self) -> None:
        ended = [each for each in self._by_token.values() if not each.session.running and not each.session.busy]
        ended.sort(key=lambda each: each.session.used_at)
        for player in ended[-MAX_ENDED_PLAYERS:]:
            await player.retire()
        for player in ended[:-MAX_ENDED_PLAYERS]:
            await self.remove(player)

    def _check_token(self, token: str) -> None:
        if not re.fullmatch(r"[\w-]{32,200}", token, re.ASCII):
            raise Refused("a player's token is 32 to 200 letters, digits, - and _")
        if self.with_token(token):
            raise Refused("another player has that token")

    def with_token(self, token: str) -> Player | None:
        return self._by_token.get(_digest(token))

    def with_id(self, player_id: str) -> Player | None:
        return next((player for player in self._by_token.values() if player.id == player_id), None)

    async def remove(self, player: Player) -> None:
        self._by_token = {digest: each for digest, each in self._by_token.items() if each is not player}
        await self._sessions.close(player.session)
