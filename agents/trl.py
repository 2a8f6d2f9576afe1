"""An environment for TRL's ``environment_factory``, which makes a tool of every other public method."""

import math
from typing import Any

from warroom.env_api import as_text
from warroom.env_api.library import make_env
from warroom.faults.shop import SHOP
from warroom.harness.errors import WrongMoment
from warroom.harness.language import console
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options


class IncidentEnvironment:
    """An episode with the console as its one tool.

    TRL never closes an environment. The stack goes at the episode's end, the next reset, or with this object.
    """

    runtime = "local"

    def __init__(self) -> None:
        self._env = make_env(runtime=self.runtime)
        self._last: Observation | None = None

    def reset(self, **row: Any) -> str:
        """Starts an episode with the reset options among a data set's columns, and returns the prompt.

        Give a ``seed``, so that a group shares its incident.
        """
        self._last = self._env.reset(**{name: row[name] for name in row.keys() & Options.model_fields.keys()})
        return f"\n\n{as_text.rules()}\n\n{console.help_text(SHOP.topology)}\n\n{as_text.describe(self._last)}"

    def console(self, command: str) -> str:
        """Runs one command of the on-call console, which uses one step.

        Args:
            command: A console line, such as `logs db` or `done instance:cache`.

        Returns:
            What the command showed, and the state of the services.
        """
        before = self._last
        try:
            self._last = self._env.step(command)[0]
        except WrongMoment:  # TRL goes on for as long as the model calls tools.
            return "The episode has ended. Call no more tools."
        return as_text.describe(self._last, before)

    def get_reward(self) -> float:
        """Returns the score, ending the episode if need be. An inconclusive one gives NaN, which TRL leaves out."""
        score: float | None = self._env.get_grade()["score"]
        return math.nan if score is None else score
