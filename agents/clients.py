"""Where an episode is played: on a stack of this process, or at a server."""

import asyncio
import contextlib
from functools import partial
from typing import Protocol
from uuid import uuid4

from warroom.agents import remote
from warroom.env_api.library import run, shared_pool
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.faults.shop import SHOP
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.language.action import as_sent
from warroom.harness.records.history import History, Level
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options

RESET_DEADLINE_S = 3600
"""A first reset may download programs or build an image."""


class EnvClient(Protocol):
    application: Application

    def reset(self, options: Options, level: Level) -> Observation: ...

    def step(self, action: object) -> tuple[Observation, float]: ...

    def finish(self) -> History:
        """Ends the episode if it has not ended, and returns its graded history."""

    def close(self) -> None: ...


class LocalClient:
    def __init__(self, runtime: str, application: Application = SHOP) -> None:
        self.application = application
        self._session = Session(application, shared_pool(runtime, application), files_too=True)

    def reset(self, options: Options, level: Level) -> Observation:
        try:
            return run(asyncio.wait_for(self._session.reset(options.model_dump(), level=level), RESET_DEADLINE_S))
        except TimeoutError:
            raise HarnessError(f"the incident was not staged within {RESET_DEADLINE_S} s") from None

    def step(self, action: object) -> tuple[Observation, float]:
        step = run(self._session.step(action))
        return step.observation, step.reward.value

    def finish(self) -> History:
        run(self._session.grade())
        return self._session.episode.history

    def close(self) -> None:
        run(self._session.close())


class HttpClient:
    """Takes a session of its own, so that it disturbs nobody else's episode, unless it is to use the standing stack."""

    def __init__(self, url: str, application: Application = SHOP, *, standing: bool = False) -> None:
        self.application = application
        self._client = remote.client(url, {} if standing else {"X-Session-Id": uuid4().hex})
        self._call = partial(remote.call, self._client)
        self._running = False

    def reset(self, options: Options, level: Level) -> Observation:
        """Starts an episode at the server. ``level`` is ignored: a new session's curriculum is at its first level."""
        reply = self._call("POST", "/reset", json=options.model_dump(exclude_none=True))
        self._running = True
        return Observation.model_validate(reply["observation"])

    def step(self, action: object) -> tuple[Observation, float]:
        with contextlib.suppress(Refused):
            action = self.application.action_model.parse(action).fields()
        if not isinstance(action, dict | str):
            action = as_sent(action)
        reply = self._call("POST", "/step", json={"action": action})
        return Observation.model_validate(reply["observation"]), reply["info"]["reward"]["value"]

    def finish(self) -> History:
        self._running = False
        self._call("GET", "/grade", params={"finish": "true"})
        return History.model_validate(self._call("GET", "/history"))

    def close(self) -> None:
        if self._running:  # Ending the episode gives the server its stack back.
            with contextlib.suppress(HarnessError, Refused):
                self._call("GET", "/grade", params={"finish": "true"}, timeout=10)
        self._client.close()
