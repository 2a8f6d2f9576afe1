"""GRPO on real stacks: each step plays one incident several times, and moves towards the better episodes."""

import importlib.util
import os
from functools import partial
from pathlib import Path

from datasets import Dataset
from transformers import set_seed
from trl import GRPOConfig, GRPOTrainer

from warroom.agents.training import language_model, rollout, seeds, trainers
from warroom.agents.training.run_folder import open_run
from warroom.harness.errors import Refused


def grpo(
    name: str,
    folder: Path,
    *,
    task: str,
    steps: int,
    group_size: int,
    learning_rate: float,
    rank: int,
    seed: int,
    runtime: str,
    vllm: bool,
) -> None:
    if vllm and not (language_model.ON_GPU and importlib.util.find_spec("vllm")):
        raise Refused("--vllm needs a GPU, and pip install 'trl[vllm]'")
    prompts = [{"prompt": each.model_dump_json(exclude_defaults=True)} for each in seeds.incidents(task, steps, seed)]
    fixed = {"group_size": group_size, "learning_rate": learning_rate, "rank": rank, "seed": seed}
    with open_run(folder, "grpo", model=name, task=task, **fixed):
        os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
        set_seed(seed)
        model, tokenizer, adapter = language_model.load(name, lora_rank=rank)
        config = GRPOConfig(
            **trainers.arguments(folder, group_size, save_steps=5),
            max_steps=steps,
            num_generations=group_size,
            learning_rate=learning_rate,
            lr_scheduler_type="constant",
            # Dividing by a group's spread would blow up the difference that one step more or less makes.
            scale_rewards="none",
            shuffle_dataset=False,
            max_completion_length=language_model.MAX_REPLY_TOKENS,
            use_vllm=vllm,
            generation_kwargs={"stop": ["\n"]} if vllm else None,
            seed=seed,
        )
        trainers.use_one_gpu(config)
        trainer = GRPOTrainer(
            model,
            rollout.score,
            config,
            train_dataset=Dataset.from_list(prompts),
            processing_class=tokenizer,
            peft_config=adapter,
            rollout_func=partial(rollout.rollout, runtime=runtime),
        )
        trainers.train(trainer, folder)
