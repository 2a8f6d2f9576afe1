"""A Hugging Face model, with or without an adapter, as an agent."""

from functools import cache
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import AutoPeftModelForCausalLM, LoraConfig

from warroom.agents.agent import AgentContext
from warroom.agents.training import dialogue
from warroom.agents.training.transcript import Transcript
from warroom.faults.desk import Desk
from warroom.harness.errors import Refused
from warroom.harness.language import console

MAX_REPLY_TOKENS = 128
ON_GPU = torch.cuda.is_available()


def has_fast_bf16() -> bool:
    """Returns whether the hardware has instructions for bfloat16.

    They double the speed, and emulating them costs tenfold.
    """
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


BF16 = has_fast_bf16()


def load(name: str, *, lora_rank: int | None = None) -> tuple[Any, Any, LoraConfig | None]:
    """Returns a model, its tokenizer, and the LoRA adapter to add for training.

    The adapter is None if no rank is given, or if the model has one already.
    """
    transformers.logging.disable_progress_bar()
    adapted = Path(name, "adapter_config.json").exists()
    options: dict[str, Any] = {"dtype": torch.bfloat16 if BF16 else torch.float32}
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        if adapted:
            model = AutoPeftModelForCausalLM.from_pretrained(name, is_trainable=bool(lora_rank), **options)
        else:
            model = transformers.AutoModelForCausalLM.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise Refused(f"cannot load the model {name}: {str(error)[:300]}") from error
    if lora_rank is None:
        if adapted:
            model = model.merge_and_unload()
        return model.to("cuda" if ON_GPU else "cpu"), tokenizer, None
    adapter = LoraConfig(r=lora_rank, lora_alpha=2 * lora_rank, target_modules="all-linear", task_type="CAUSAL_LM")
    return model, tokenizer, None if adapted else adapter


def is_over(reply: str) -> bool:
    """Returns whether more text could not change the action: the line has ended, or starts with no command."""
    word, space, _ = reply.lstrip().partition(" ")
    return "\n" in reply.lstrip() or bool(space and not console.knows(word))


class Player:
    """One episode's conversation."""

    def __init__(self, model: Any, tokenizer: Any, desk: Desk) -> None:
        self._model, self._tokenizer, self._desk = model, tokenizer, desk
        self.transcript = Transcript(tokenizer, dialogue.SYSTEM, dialogue.describe(desk.observation))
        self._cache = None

    @property
    def playing(self) -> bool:
        """Returns whether another turn can be played: the episode goes on, and a reply fits the model's context."""
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", 2**20)
        return not self._desk.observation.grade and len(self.transcript.ids) + MAX_REPLY_TOKENS <= context

    def is_whole(self, reply: list[int]) -> bool:
        """Returns whether ``generate`` would stop after these tokens."""
        ended = reply[-1] == self.transcript.end_of_turn or len(reply) >= MAX_REPLY_TOKENS
        return ended or is_over(self._tokenizer.decode(reply))

    def generate(self, temperature: float = 0) -> list[int]:
        known = len(self.transcript.ids)

        def over(ids: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([is_over(self._tokenizer.decode(ids[0, known:]))], device=ids.device)

        prompt = torch.tensor([self.transcript.ids], device=self._model.device)
        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        generated = self._model.generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            cache=self._cache,
            use_cache=True,
            max_new_tokens=MAX_REPLY_TOKENS,
            eos_token_id=self.transcript.end_of_turn,
            pad_token_id=self.transcript.end_of_turn,
            stopping_criteria=[over],
            return_dict_in_generate=True,
            repetition_penalty=1.0,
            do_sample=bool(temperature),
            **sampling,
        )
        self._cache = generated.cache
        return list(generated.sequences[0, known:].tolist())

    def act(self, reply: list[int]) -> None:
        before = self._desk.observation
        shown = self._desk.send(self.transcript.add_reply(reply))
        if not shown.grade:
            self.transcript.add_observation(dialogue.describe(shown, before))


_loaded = cache(load)


def play(name: str, context: AgentContext) -> None:
    model, tokenizer, _ = _loaded(name)
    player = Player(model, tokenizer, context.desk)
    while player.playing:
        player.act(player.generate())
    context.usage.completion_tokens = sum(player.transcript.action_mask)
    context.usage.prompt_tokens = len(player.transcript.ids) - context.usage.completion_tokens
