"""Supervised fine-tuning of a LoRA adapter, on the actions of demonstrations."""

import hashlib
from pathlib import Path
from typing import Any

from datasets import Dataset
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import set_seed
from trl import SFTConfig, SFTTrainer

from warroom.agents.training import dataset, language_model, trainers
from warroom.agents.training.run_folder import open_run
from warroom.agents.training.transcript import Transcript

IGNORED = -100


def tokens(tokenizer: Any, example: dataset.Example) -> dict[str, list[int]]:
    system, opening, *turns = example.messages
    transcript = Transcript(tokenizer, system.content, opening.content)
    for turn in turns:
        if turn.role == "assistant":
            transcript.add_demonstration(turn.content)
        else:
            transcript.add_observation(turn.content)
    labels = [
        token if is_action else IGNORED for token, is_action in zip(transcript.ids, transcript.action_mask, strict=True)
    ]
    return {"input_ids": transcript.ids, "labels": labels}


class _CpuTrainer(SFTTrainer):  # type: ignore[misc]
    """A trainer that works out logits only for the actions' tokens, one in six. Without a GPU, TRL's does them all."""

    def compute_loss(self, model: Any, inputs: dict[str, Tensor], num_items_in_batch: Tensor, **_: Any) -> Tensor:
        [wanted] = inputs["labels"][:, 1:]
        [places] = (wanted != IGNORED).nonzero(as_tuple=True)
        [logits] = model(input_ids=inputs["input_ids"], logits_to_keep=places, use_cache=False).logits
        return cross_entropy(logits.float(), wanted[places], reduction="sum") / num_items_in_batch


def sft(
    data: Path, name: str, folder: Path, *, epochs: float, batch_size: int, learning_rate: float, rank: int, seed: int
) -> None:
    examples, digest = dataset.read(data), hashlib.sha256(data.read_bytes()).hexdigest()[:12]
    fixed = {"batch_size": batch_size, "learning_rate": learning_rate, "rank": rank, "seed": seed}
    with open_run(folder, "sft", model=name, data=digest, **fixed):
        set_seed(seed)
        model, tokenizer, adapter = language_model.load(name, lora_rank=rank)
        config = SFTConfig(
            **trainers.arguments(folder, batch_size, save_steps=25),
            num_train_epochs=epochs,
            learning_rate=learning_rate,
            warmup_steps=0.03,
            max_length=getattr(model.config.get_text_config(), "max_position_embeddings", None),
            seed=seed,
        )
        trainers.use_one_gpu(config)
        rows = Dataset.from_list([tokens(tokenizer, example) for example in examples])
        kind = SFTTrainer if language_model.ON_GPU else _CpuTrainer
        trainer = kind(model, config, train_dataset=rows, processing_class=tokenizer, peft_config=adapter)
        trainers.train(trainer, folder)
