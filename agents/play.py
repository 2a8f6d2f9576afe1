"""Plays one episode with one agent."""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from warroom.agents.agent import CUT_OFF_PROBLEM, Agent, AgentError, Crashed, Seat, Usage
from warroom.agents.venues import Venue
from warroom.faults.desk import Desk, Over
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.grade import grade
from warroom.harness.history import History, Level
from warroom.harness.observation import Grade, Observation
from warroom.harness.options import Options

Watcher = Callable[[object, Observation, float], None]
"""Is told each action, what it showed, and its reward."""


@dataclass(frozen=True)
class Played:
    history: History
    usage: Usage = field(default_factory=Usage)
    error: str | None = None
    """How the agent failed. The grade then has no score."""
    crash: str | None = None
    """How the agent's own code failed. The episode was graded as it stood."""

    @property
    def grade(self) -> Grade:
        assert self.history.grade
        return self.history.grade

    @property
    def status(self) -> str:
        return "error" if self.error else self.grade.status

    @property
    def warning(self) -> str:
        """Says so if the score may reflect a limit on the model's replies more than its skill."""
        return CUT_OFF_PROBLEM if self.usage.cut_off_replies else ""


def play(agent: Agent, venue: Venue, options: Options, level: Level = Level(), watch: Watcher | None = None) -> Played:
    """Closes the venue. Raises Refused for wrong options, and HarnessError if the episode cannot be held."""
    if options.seed is None:
        options = options.model_copy(update={"seed": secrets.randbelow(2**31)})

    def step(action: object) -> Observation:
        observation, reward = venue.step(action)
        if watch:
            watch(action, observation, reward)
        return observation

    usage, error, crash = Usage(), None, None
    with contextlib.closing(venue):
        desk = Desk(venue.reset(options, level), step)
        try:
            agent.play(Seat(desk, options, level, usage))
        except Over:
            pass
        except (HarnessError, BrokenPipeError):
            raise
        except Crashed as failure:
            crash = str(failure)
        except (AgentError, Refused) as failure:
            error = str(failure)
        except Exception as failure:
            error = f"{agent.name} raised {type(failure).__name__}: {failure}"
        history = venue.finish()
    history.agent = f"{agent.name} ({agent.model})" if agent.model else agent.name
    if error:
        history.failure = f"the agent failed: {error}"
        history.grade = grade(history)
    return Played(history, usage, error, crash)
