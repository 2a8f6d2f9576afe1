"""What a model wrote, as its history keeps it."""

from dataclasses import dataclass, field
from typing import Any

from warroom.harness.records.bounded import MAX_CHARS
from warroom.harness.records.history import ModelReply

_TEXT_FIELDS = ("summary", "content", "thinking", "text")


def texts_in(part: object) -> str:
    """Returns the readable text in a part of a reply, however its server nests it. What is encrypted is left out."""
    if isinstance(part, dict):
        part = [part.get(name) for name in _TEXT_FIELDS]
    if isinstance(part, list):
        return "\n".join(filter(None, map(texts_in, part)))
    return part if isinstance(part, str) else ""


@dataclass(frozen=True)
class Words:
    text: str = ""
    reasoning: str = ""
    calls: list[dict[str, Any]] = field(default_factory=list)

    def recorded(self, after_step: int) -> ModelReply:
        """Returns the record, with each text cut to the length at which a history still opens."""
        calls = [f"{call.get('name')} {call.get('arguments')}"[:MAX_CHARS] for call in self.calls]
        return ModelReply(
            after_step=after_step, text=self.text[:MAX_CHARS], reasoning=self.reasoning[:MAX_CHARS], calls=calls
        )
