"""A ``rollout_func`` for TRL's GRPOTrainer. It suits models with no tool-calling template."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from warroom.agents.clients import LocalClient
from warroom.agents.training.language_model import Player
from warroom.faults.desk import Desk
from warroom.harness.errors import HarnessError
from warroom.harness.records.history import Level
from warroom.harness.records.options import Options


def _desk(client: LocalClient, prompt: str) -> Desk:
    return Desk(client.reset(Options.model_validate_json(prompt), Level()), lambda action: client.step(action)[0])


@dataclass
class Reply:
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)


def sample_with_vllm(engine: Any, players: list[Player]) -> list[Reply]:
    """Returns each player's next reply, which ends where ``Player.generate`` would end it.

    What vLLM wrote beyond that is dropped. Where it stopped sooner, as after an empty first line, it is asked again.
    """
    replies = {player: Reply() for player in players}
    while unfinished := [player for player, reply in replies.items() if not (reply.ids and player.is_whole(reply.ids))]:
        contexts = [player.transcript.ids + replies[player].ids for player in unfinished]
        _, completions, logprobs, *_ = engine.generate(contexts, None, 1)
        for player, ids, candidates in zip(unfinished, completions, logprobs, strict=True):
            if not ids:
                raise HarnessError("vLLM generated no token")
            reply = replies[player]
            for token, (logprob, *_) in zip(ids, candidates, strict=True):
                reply.ids.append(token)
                reply.logprobs.append(logprob)
                if player.is_whole(reply.ids):
                    break
    return list(replies.values())


def rollout(prompts: list[str], trainer: Any, runtime: str = "local") -> dict[str, Any]:
    """Plays one episode a prompt. A prompt is the reset options as JSON, and the model never sees it."""
    model = trainer.accelerator.unwrap_model(trainer.model)
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(model.train, model.training)
        model.eval()
        clients = [cleanup.enter_context(contextlib.closing(LocalClient(runtime))) for _ in prompts]
        threads = cleanup.enter_context(ThreadPoolExecutor(len(prompts)))
        players = [Player(model, trainer.processing_class, desk) for desk in threads.map(_desk, clients, prompts)]
        sampled_at: dict[Player, dict[int, float]] = {player: {} for player in players}
        while active := [player for player in players if player.playing]:
            if trainer.use_vllm:
                sampled_replies = sample_with_vllm(trainer.vllm_generation, active)
                replies = [reply.ids for reply in sampled_replies]
                for player, reply in zip(active, sampled_replies, strict=True):
                    sampled_at[player] |= dict(enumerate(reply.logprobs, len(player.transcript.ids)))
            else:
                replies = [player.generate(trainer.temperature) for player in active]
            list(threads.map(Player.act, active, replies))
        grades = [client.finish().grade for client in clients]
    chats = [player.transcript for player in players]
    sampled = [
        [sampled_at[player].get(at, 0.0) for at in range(chat.opening_length, len(chat.ids))]
        for player, chat in zip(players, chats, strict=True)
    ]
    return {
        "prompt_ids": [chat.ids[: chat.opening_length] for chat in chats],
        "completion_ids": [chat.ids[chat.opening_length :] for chat in chats],
        "env_mask": [chat.action_mask[chat.opening_length :] for chat in chats],
        "logprobs": sampled if trainer.use_vllm else None,
        "score": [grade.score if grade else None for grade in grades],
    }


def score(score: list[float | None], **_: Any) -> list[float | None]:
    """Returns the scores from ``rollout`` as rewards. TRL leaves an inconclusive episode's None out of its group."""
    return score
