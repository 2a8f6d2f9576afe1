"""A chat as tokens that only ever grow, so that training sees exactly what the model saw and said."""

from typing import Any

from warroom.agents.models import replies
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused

_MARK = "@reply@"


class Transcript:
    def __init__(self, tokenizer: Any, system: str, opening: str) -> None:
        if not tokenizer.chat_template:
            raise Refused(f"{tokenizer.name_or_path} has no chat template; choose an instruction-tuned model")
        self._tokenizer = tokenizer
        self.ids = self._encode(self._render(system=system, user=opening))
        self.action_mask = [0] * len(self.ids)
        """The mask is 1 for each token that the model wrote, and 0 for the others."""
        self.opening_length = len(self.ids)
        special = [token for token in self._after_reply("") if token in tokenizer.added_tokens_decoder]
        self.end_of_turn: int = special[0] if special else tokenizer.eos_token_id

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _render(self, *earlier: dict[str, str], **turns: str) -> str:
        messages = [*earlier, *({"role": role, "content": content} for role, content in turns.items())]
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
        return str(self._tokenizer.apply_chat_template(messages, **options))

    def _after_reply(self, text: str) -> list[int]:
        whole = self._render({"role": "user", "content": "?"}, assistant=_MARK, user=text)
        return self._encode(whole.partition(_MARK)[2])

    def _add(self, ids: list[int], mask: int) -> None:
        self.ids += ids
        self.action_mask += [mask] * len(ids)

    def add_reply(self, ids: list[int]) -> str | dict[str, Any]:
        """Adds a reply as it was generated, and returns what to step with."""
        self._add(ids, 1)
        text = self._tokenizer.decode(ids, skip_special_tokens=True)
        finished = self.ids[-1] in (self.end_of_turn, self._tokenizer.eos_token_id)
        read = replies.read_text if finished else replies.read_unfinished
        return replies.as_action(read(text, SHOP.topology))

    def add_demonstration(self, line: str) -> None:
        """Adds a reply from a demonstration."""
        self._add([*self._encode(line), self.end_of_turn], 1)

    def add_observation(self, text: str) -> None:
        ids = self._after_reply(text)
        if self.ids[-1] == self.end_of_turn and self.end_of_turn in ids:
            ids = ids[ids.index(self.end_of_turn) + 1 :]
        self._add(ids, 0)
