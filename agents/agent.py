"""What an agent is."""

from collections.abc import Callable
from dataclasses import dataclass, field

from warroom.faults.desk import Desk
from warroom.harness.history import Level
from warroom.harness.options import Options


class AgentError(RuntimeError):
    """What the agent depends on failed, as when its model does not answer. Its episode has no score."""


class Crashed(RuntimeError):
    """The agent's own code failed. Its episode is graded as it stands, or crashing when stuck would raise its mean."""


@dataclass
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut_off_replies: int = 0


CUT_OFF_PROBLEM = "replies were cut off, and played nothing; raise LLM_MAX_TOKENS, or the server's limit"


@dataclass(frozen=True)
class Seat:
    """One agent's place at one episode. The options give the answer away, so only ``reference`` reads them all."""

    desk: Desk
    options: Options
    level: Level
    usage: Usage


@dataclass(frozen=True)
class Agent:
    """Can be pickled, and so sent to another process or machine."""

    name: str
    play: Callable[[Seat], None]
    model: str = ""
    settings: dict[str, object] = field(default_factory=dict)
    """What bears on its play. It is recorded with results, so it holds no secret."""
