"""Plays whole episodes for tests."""

import os

from warroom import make_env
from warroom.faults.shop import SHOP
from warroom.harness.pool import healthy_target

THOROUGH = "WARROOM_SEEDS" in os.environ


def play(task_id, *lines, seed=0, **options):
    with make_env(task_id, seed, **options) as env:
        env.reset()
        for line in lines:
            env.step(line)
        env.get_grade()
        return env.history


def said(history):
    return [step.observation.error or step.observation.output for step in history.steps]


def stack_of(env):
    return env.session.episode.target.stack


async def healthy_shop(runtime):
    return await healthy_target(lambda: SHOP.start(runtime))
