"""A typed OpenEnv client of a Warroom server."""

import asyncio
import math
import time
from typing import Any

from openenv.core.client_types import StepResult
from openenv.core.env_client import EnvClient

from warroom.env_api.session import State
from warroom.harness.errors import CODES, Full, HarnessError
from warroom.harness.language.action import Action
from warroom.harness.records.observation import Observation

MESSAGE_DEADLINE_S = 600
"""A reset on a busy server waits for its turn, which can take longer than OpenEnv's default of 60 s."""
ASK_AGAIN_S = 0.5
_ERRORS = {code: kind for kind, code in CODES.items()}


class WarroomClient(EnvClient):  # type: ignore[misc]
    """One session. It takes actions as the library does, and raises the library's exceptions.

    A result's ``observation`` is an Observation, and its ``metadata`` is the library's ``info``.
    """

    def __init__(self, base_url: str | None = None, *, wait_s: float = 0, **settings: Any) -> None:
        """A reset at a full server waits up to ``wait_s`` for a place. The other settings are OpenEnv's own."""
        defaults = {"message_timeout_s": MESSAGE_DEADLINE_S, "websocket_ping_timeout_s": None}
        super().__init__(base_url, **defaults | settings)
        self.wait_s = wait_s

    def finish(self) -> Any:
        """Ends the episode as it stands, and returns a last result whose reward is what no step has paid."""
        return self.step({"metadata": {"finish": True}})

    async def _reset_async(self, **options: Any) -> Any:
        deadline = time.monotonic() + self.wait_s
        while True:
            try:
                return await super()._reset_async(**options)
            except Full:
                if time.monotonic() >= deadline:
                    raise
            await asyncio.sleep(ASK_AGAIN_S)

    async def _receive(self) -> Any:
        frame = await super()._receive()
        if frame["type"] == "error":
            raise _ERRORS.get(frame["data"].get("code"), HarnessError)(frame["data"]["message"])
        return frame

    def _step_payload(self, action: Action | dict[str, Any] | str) -> dict[str, Any]:
        if isinstance(action, str):
            return {"action_type": "console", "command": action}
        return action.fields() if isinstance(action, Action) else action

    def _parse_result(self, payload: dict[str, Any]) -> Any:
        reward = math.nan if payload["done"] and payload["reward"] is None else payload["reward"]
        observation = Observation.model_validate(payload["observation"])
        return StepResult(observation, reward, payload["done"], payload["metadata"])

    def _parse_state(self, payload: dict[str, Any]) -> State:
        return State.model_validate(payload)
