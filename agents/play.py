"""Plays one episode with one agent."""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from warroom.agents.agent import CUT_OFF_PROBLEM, Agent, AgentContext, AgentError, Crashed, Usage
from warroom.agents.clients import EnvClient
from warroom.faults.desk import Desk, Over
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.grading.grade import grade
from warroom.harness.records.history import History, Level
from warroom.harness.records.observation import Grade, Observation
from warroom.harness.records.options import Options

Watcher = Callable[[object, Observation, float], None]
"""A watcher is called after each step with the action, its observation and its reward."""


@dataclass(frozen=True)
class Played:
    history: History
    usage: Usage = field(default_factory=Usage)
    error: str | None = None
    """If something that the agent depends on failed, this says how. The grade then has no score."""
    crash: str | None = None
    """If the agent itself failed or hung, this says how. The episode was then graded as it stood."""

    @property
    def grade(self) -> Grade:
        assert self.history.grade
        return self.history.grade

    @property
    def status(self) -> str:
        return "error" if self.error else self.grade.status

    @property
    def warning(self) -> str:
        """Returns a warning if the score may reflect a limit on the model's replies more than its skill."""
        return CUT_OFF_PROBLEM if self.usage.cut_off_replies else ""


def run_agent(agent: Agent, context: AgentContext) -> None:
    """Lets the agent play until it returns or the episode ends.

    Raises Crashed for the agent's own failure, and AgentError for one of its model's server, set-up or machine.
    """
    try:
        agent.play(context)
    except Over:
        pass
    except (Crashed, AgentError, HarnessError, BrokenPipeError):
        raise
    except Refused as refusal:
        raise AgentError(str(refusal)) from refusal
    except Exception as failure:
        name = type(failure).__name__
        machines_fault = isinstance(failure, OSError) or name.endswith("MemoryError")  # torch has one of its own.
        raise (AgentError if machines_fault else Crashed)(f"{agent.name} raised {name}: {failure}") from failure


def play(
    agent: Agent, client: EnvClient, options: Options, level: Level = Level(), watch: Watcher | None = None
) -> Played:
    """Plays and grades one episode, and closes the client.

    Raises Refused for wrong options, and HarnessError if the episode cannot be held.
    """
    if options.seed is None:
        options = options.model_copy(update={"seed": secrets.randbelow(2**31)})

    def step(action: object) -> Observation:
        observation, reward = client.step(action)
        if watch:
            watch(action, observation, reward)
        return observation

    usage, error, crash = Usage(), None, None
    with contextlib.closing(client):
        desk = Desk(client.reset(options, level), step, client.application.topology)
        context = AgentContext(client.application, desk, options, level, usage)
        try:
            run_agent(agent, context)
        except Crashed as failure:
            crash = str(failure)
        except AgentError as failure:
            error = str(failure)
        history = client.finish()
    name = f"{agent.name} ({agent.model})" if agent.model and "=" not in agent.name else agent.name
    history = history.model_copy(update={"agent": name, "transcript": context.transcript})
    if error:
        failed = history.model_copy(update={"failure": f"the agent failed: {error}"})
        history = failed.model_copy(update={"grade": grade(failed)})
    return Played(history, usage, error, crash)
