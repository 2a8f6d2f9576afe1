"""A ``rollout_func`` for TRL's GRPOTrainer. It suits models with no tool-calling template."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from warroom.agents.training.language_model import Player
from warroom.agents.venues import Here
from warroom.faults.desk import Desk
from warroom.harness.history import Level
from warroom.harness.options import Options


def _desk(venue: Here, prompt: str) -> Desk:
    return Desk(venue.reset(Options.model_validate_json(prompt), Level()), lambda action: venue.step(action)[0])


def rollout(prompts: list[str], trainer: Any, runtime: str = "local") -> dict[str, Any]:
    """Plays one episode a prompt. A prompt is the reset options as JSON, and the model never sees it."""
    model = trainer.accelerator.unwrap_model(trainer.model)
    with contextlib.ExitStack() as ending:
        ending.callback(model.train, model.training)
        model.eval()
        venues = [ending.enter_context(contextlib.closing(Here(runtime))) for _ in prompts]
        threads = ending.enter_context(ThreadPoolExecutor(len(prompts)))
        players = [Player(model, trainer.processing_class, desk) for desk in threads.map(_desk, venues, prompts)]
        sampled_at: dict[Player, dict[int, float]] = {player: {} for player in players}
        while active := [player for player in players if player.playing]:
            if trainer.use_vllm:
                contexts = [player.transcript.ids for player in active]
                _, replies, logprobs, *_ = trainer.vllm_generation.generate(contexts, None, 1)
                for player, reply in zip(active, logprobs, strict=True):
                    sampled_at[player] |= {at: each[0] for at, each in enumerate(reply, len(player.transcript.ids))}
            else:
                replies = [player.think(trainer.temperature) for player in active]
            list(threads.map(Player.act, active, replies))
        grades = [venue.finish().grade for venue in venues]
    chats = [player.transcript for player in players]
    sampled = [
        [sampled_at[player].get(at, 0.0) for at in range(chat.opening_length, len(chat.ids))]
        for player, chat in zip(players, chats, strict=True)
    ]
    return {
        "prompt_ids": [chat.ids[: chat.opening_length] for chat in chats],
        "completion_ids": [chat.ids[chat.opening_length :] for chat in chats],
        "env_mask": [chat.spoken[chat.opening_length :] for chat in chats],
        "logprobs": sampled if trainer.use_vllm else None,
        "score": [grade and grade.score for grade in grades],
    }


def score(score: list[float | None], **_: Any) -> list[float | None]:
    """The reward function that goes with ``rollout``. TRL leaves an inconclusive episode's None out of its group."""
    return score
