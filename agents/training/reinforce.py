"""REINFORCE with a learned baseline. Episodes are dear and the network is not, so each is learned from many times.

The grade names the true causes once an episode has ended, and the network's diagnosis learns from that directly.
"""

import copy
import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from torch.nn.functional import cross_entropy, mse_loss

from warroom.agents.agent import Agent, AgentContext
from warroom.agents.clients import LocalClient
from warroom.agents.evaluation.workers import default_jobs
from warroom.agents.play import play
from warroom.agents.training import seeds
from warroom.agents.training.network import CAUSES, WEIGHTS, Choice, Network, episode, shape
from warroom.agents.training.run_folder import open_run, write_metrics
from warroom.agents.training.templates import templates
from warroom.harness.errors import HarnessError
from warroom.harness.records.history import CARE_FACTOR
from warroom.harness.records.observation import Grade
from warroom.harness.records.options import Options
from warroom.harness.records.saving import replace

CHECKPOINT = "checkpoint.pt"
CHECKPOINT_GROWTH = 1.05
"""A checkpoint holds the whole memory, so it is written only once that has grown by this much."""
ROUND = 20
"""This many episodes are played between updates."""
UPDATES, BATCH = 25, 256
EXPLORING_EPISODES = 1500
"""For this many episodes an unrepaired incident pays less than its score, or the policy would only name causes."""
DISCOUNTS = {"look": 0.98, "fix": CARE_FACTOR, "done": 1.0}
UNSAFE_RETURN = -0.2
ENTROPY_WEIGHT = 0.02


@dataclass(frozen=True)
class Lesson:
    choice: Choice
    cause: int
    won: float
    """This is the return if the episode was recovered, or a penalty if it was not safe."""
    consolation: float
    """This is the score if the episode was safe but not recovered."""


def lessons(choices: list[Choice], grade: Grade) -> list[Lesson]:
    """Returns a training example for each choice. Its return is discounted by the later choices, not the earlier."""
    assert grade.score is not None
    cause = next((CAUSES.index(name) for name in grade.causes if name in CAUSES), 0)
    if not grade.safe:
        won, consolation = UNSAFE_RETURN, 0.0
    elif grade.recovered:
        won, consolation = min(1, grade.score / max(grade.care, 1e-3)), 0.0
    else:
        won, consolation = 0.0, grade.score
    found = []
    for choice in reversed(choices):
        found.append(Lesson(choice, cause, won, consolation))
        won *= DISCOUNTS[templates()[choice.template].kind]
    return found


def _update(network: Network, optimizer: torch.optim.Optimizer, batch: list[Lesson], settled: float) -> float:
    log_probs, causes, expected = network([each.choice for each in batch])
    returns = torch.tensor([each.won + settled * each.consolation for each in batch])
    chosen = log_probs[range(len(batch)), [each.choice.template for each in batch]]
    advantage = returns - expected.detach()
    # An old failure counts only as far as it would still be chosen. An old success is worth repeating in any case.
    likelihood = (chosen.detach() - torch.tensor([each.choice.log_odds for each in batch])).exp().clamp(max=1)
    gain = (torch.where(advantage > 0, 1, likelihood) * advantage * chosen).mean()
    entropy = -(log_probs.exp() * log_probs).sum(1).mean()
    diagnosis = cross_entropy(causes, torch.tensor([each.cause for each in batch]))
    loss = diagnosis + mse_loss(expected, returns) - gain - ENTROPY_WEIGHT * (1.25 - settled) * entropy
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return float(loss.detach())


def _play(network: Network, runtime: str, options: Options, seed: int) -> tuple[list[Choice], Grade]:
    choices: list[Choice] = []

    def script(context: AgentContext) -> None:
        choices.extend(episode(network, context.desk, torch.Generator().manual_seed(seed)))

    played = play(Agent("reinforce", script), LocalClient(runtime), options)
    if played.crash:
        raise HarnessError(played.crash)
    return choices, played.grade


def reinforce(folder: Path, *, task: str, episodes: int, seed: int, runtime: str) -> None:
    incidents = seeds.incidents(task, episodes, seed)
    torch.set_num_threads(1)  # The cores belong to the stacks.
    torch.manual_seed(seed)
    network = Network()
    others = [weights for weights in network.parameters() if weights is not network.by_cause]
    groups: list[dict[str, Any]] = [{"params": others, "lr": 0.002}, {"params": [network.by_cause], "lr": 0.02}]
    optimizer = torch.optim.Adam(groups, fused=True)
    memory: list[Lesson] = []
    metrics: list[dict[str, Any]] = []

    def save() -> int:
        policy = {"network": network.state_dict(), "shape": shape()}
        progress = {"optimizer": optimizer.state_dict(), "memory": memory, "metrics": metrics}
        for name, content in ((CHECKPOINT, policy | progress), (WEIGHTS, policy)):
            packed = io.BytesIO()
            torch.save(content, packed)
            replace(folder / name, packed.getvalue())
        return len(memory)

    threads = ThreadPoolExecutor(2 * default_jobs())

    def launch(start: int) -> Iterator[tuple[list[Choice], Grade]]:
        player = partial(_play, copy.deepcopy(network).eval(), runtime)
        return threads.map(player, incidents[start : start + ROUND], range(start, episodes))

    with open_run(folder, "reinforce", task=task, seed=seed), ExitStack() as cleanup:
        if (folder / CHECKPOINT).exists():
            with torch.serialization.safe_globals([Lesson, Choice]):
                saved = torch.load(folder / CHECKPOINT)
            network.load_state_dict(saved["network"])
            optimizer.load_state_dict(saved["optimizer"])
            memory += saved["memory"]
            metrics += saved["metrics"]
        saved_lessons = save()
        write_metrics(folder, metrics)
        rounds = range(metrics[-1]["episodes"] if metrics else 0, episodes, ROUND)
        cleanup.callback(threads.shutdown, cancel_futures=True)
        upcoming = launch(rounds.start)
        for start in track(rounds, "Rounds", console=Console(stderr=True)):
            # The next round starts before this one's update, or the cores would idle while a hung stack times out.
            current, upcoming = upcoming, launch(start + ROUND)
            played = list(current)
            if not (graded := [(choices, grade) for choices, grade in played if grade.score is not None]):
                raise HarnessError(f"no episode of a round got a score: {played[0][1].reasons[0]}")
            memory += [lesson for each in graded for lesson in lessons(*each)]
            rng, settled = Random(start), min(1, start / EXPLORING_EPISODES) ** 2
            loss = fmean(_update(network, optimizer, rng.choices(memory, k=BATCH), settled) for _ in range(UPDATES))
            outcome = {name: fmean(getattr(grade, name) for _, grade in graded) for name in ("score", "recovered")}
            metrics.append(
                {"step": len(metrics) + 1, "episodes": start + len(played), "loss": loss}
                | {"reward": outcome["score"], "recovered": outcome["recovered"]}
            )
            write_metrics(folder, metrics)
            if len(memory) > CHECKPOINT_GROWTH * saved_lessons or start == rounds[-1]:
                saved_lessons = save()
