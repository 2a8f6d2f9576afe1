"""What an agent is."""

from collections.abc import Callable
from dataclasses import dataclass, field

from warroom.faults.application import Application
from warroom.faults.desk import Desk
from warroom.harness.records.history import Level, ModelReply
from warroom.harness.records.options import Options


class AgentError(RuntimeError):
    """What the agent depends on failed, as when its model does not answer. Its episode has no score."""


class Crashed(RuntimeError):
    """The agent's own code failed. Its episode is graded as it stands, or crashing when stuck would raise its mean."""


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """These are among the prompt tokens."""
    reasoning_tokens: int = 0
    """These are among the completion tokens."""
    cut_off_replies: int = 0


CUT_OFF_PROBLEM = "replies were cut off, and played nothing; raise LLM_MAX_TOKENS, or the server's limit"


@dataclass(frozen=True)
class AgentContext:
    """What an agent is given for one episode. The options hold the answer, so only ``reference`` reads them all."""

    application: Application
    desk: Desk
    options: Options
    level: Level
    usage: Usage
    transcript: list[ModelReply] = field(default_factory=list)
    """An agent adds its model's replies to this, and the history keeps them."""


@dataclass(frozen=True)
class Agent:
    """A named way to play. It can be pickled, and so sent to another process or machine."""

    name: str
    play: Callable[[AgentContext], None]
    model: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    """These settings bear on its play. They are recorded with results, so they hold no secret."""
