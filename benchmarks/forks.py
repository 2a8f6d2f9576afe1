"""Does a fork at a random step go on to its parent's grade, and what does it cost? ``forks.py [EPISODES]``"""

import contextlib
import sys
import time
from random import Random
from typing import Any

from rig import FIRST_SEED, show

from warroom import Desk, Diverged, Env, Observation, make_env
from warroom.agents.agent import AgentContext, Usage
from warroom.agents.play import run_agent
from warroom.agents.roster import find_agent
from warroom.faults.shop import SHOP

AGENTS = ("reference", "runbook", "try-all", "reference", "random")
TIERS = ("easy", "easy", "medium", "hard")


def script(number: int, options: dict[str, Any]) -> list[Any]:
    """Returns the actions of one of the scripted agents, which it takes on a stack of their own."""
    actions = []
    with make_env(**options) as env:

        def step(action: Any) -> Observation:
            actions.append(action)
            return env.step(action)[0]

        desk = Desk(env.reset(), step)
        context = AgentContext(SHOP, desk, env.history.options, env.history.level, Usage())
        run_agent(find_agent(AGENTS[number % len(AGENTS)]), context)
    return actions


def play_on(env: Env, actions: list[Any]) -> dict[str, Any]:
    for action in actions:
        if env.step(action)[2]:
            break
    return env.get_grade()


def main(episodes: str = "100") -> None:
    same = refused = 0
    playing_s = forking_s = 0.0
    for number in range(int(episodes)):
        options: dict[str, Any] = {"task_id": TIERS[number % len(TIERS)], "seed": FIRST_SEED + number}
        actions = script(number, options)
        at = Random(number).randrange(len(actions))
        with contextlib.ExitStack() as cleanup:
            parent = cleanup.enter_context(make_env(**options))
            started = time.perf_counter()
            parent.reset()
            for action in actions[:at]:
                parent.step(action)
            played = time.perf_counter()
            try:
                fork = cleanup.enter_context(parent.fork())
            except Diverged as refusal:
                print(options, refusal, flush=True)
                refused += 1
                continue
            playing_s += played - started
            forking_s += time.perf_counter() - played
            grades = [play_on(env, actions[at:]) for env in (parent, fork)]
        if grades[0] == grades[1] and grades[0]["score"] is not None:
            same += 1
        else:
            print(options, f"forked after {at} steps", *grades, sep="\n  ", flush=True)
    show("Forks with their parent's grade, in every field", same, "", f"of {episodes}; {refused} refused")
    forked = int(episodes) - refused
    show("A fork, on average", forking_s / forked, "s", f"the parent's reset and steps took {playing_s / forked:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
