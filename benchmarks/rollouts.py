"""32 rollouts at once from asyncio, in groups that share a seed, by the library and by the typed client."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from random import Random
from typing import Any

from rig import FIRST_SEED, server, show

from warroom import Observation, WarroomClient, make_async_env

GROUPS, GROUP_SIZE = 8, 4
LINES = ("metrics", "changes", "logs payments", "wait", "restart cache", "restart db", "rollback", "nonsense", "done")
Rollout = tuple[Observation, float, dict[str, Any], float | None]
"""These are the first observation, the sum of the rewards, the last info and the score."""


def plan(number: int) -> tuple[dict[str, Any], list[str]]:
    """Returns a rollout's options and actions. It may end by itself, run out of steps, or be cut off."""
    rng = Random(number)
    options = {"task_id": "easy", "seed": FIRST_SEED + number // GROUP_SIZE, "rewards": ("score", "final")[number % 2]}
    return options, rng.choices(LINES, k=rng.randint(1, 20))


async def by_library(number: int) -> Rollout:
    options, lines = plan(number)
    async with make_async_env(**options) as env:
        first, total = await env.reset(), 0.0
        for line in lines:
            _, reward, done, _ = await env.step(line)
            total += reward
            if done:
                break
        _, reward, _, info = await env.finish()
        return first, total + reward, info, (await env.get_grade())["score"]


async def by_client(url: str, number: int) -> Rollout:
    options, lines = plan(number)
    async with WarroomClient(url) as env:
        first, total = (await env.reset(**options)).observation, 0.0
        for line in lines:
            result = await env.step(line)
            total += result.reward
            if result.done:
                break
        last = await env.finish()
        return first, total + last.reward, last.metadata, last.observation.grade.score


async def measure(way: str, play: Callable[[int], Awaitable[Rollout]]) -> list[float | None]:
    started = time.perf_counter()
    rollouts = await asyncio.gather(*map(play, range(GROUPS * GROUP_SIZE)))
    show(f"{len(rollouts)} rollouts at once by {way}", time.perf_counter() - started, "s")
    right = sum(score is not None and abs(total - score) < 1e-5 for _, total, _, score in rollouts)
    truncated = sum(info["truncated"] for _, _, info, _ in rollouts)
    show("  whose rewards add up to the score", right, "", f"{truncated} were truncated")
    pages = [(first.briefing, first.alerts) for first, *_ in rollouts]
    shared = sum(page == pages[number - number % GROUP_SIZE] for number, page in enumerate(pages))
    show("  that got their group's page and alerts", shared, "")
    return [score for *_, score in rollouts]


def main() -> None:
    here = asyncio.run(measure("the library", by_library))
    with server("--max-sessions", str(GROUPS * GROUP_SIZE)) as (url, _):
        there = asyncio.run(measure("the typed client", partial(by_client, url)))
    show("The same score both ways", sum(one == other for one, other in zip(here, there, strict=True)), "")


if __name__ == "__main__":
    main()
