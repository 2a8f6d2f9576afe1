"""The CPU time of an ``expert`` episode beside an ``easy`` one, by ``reference``: ``expert_cost.py [EPISODES]``

It counts all the machine's CPU time, so nothing else may run.
"""

import sys

import psutil
from rig import FIRST_SEED

from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.harness.records.options import Options


def cpu_s(task: str, seed: int) -> float:
    before = psutil.cpu_times()
    play(find_agent("reference"), LocalClient("local"), Options(task_id=task, seed=seed))
    after = psutil.cpu_times()
    return float(after.user + after.system - before.user - before.system)


if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + int(sys.argv[1] if sys.argv[1:] else 20))
    cpu_s("expert", 0)  # The first episode also loads the code.
    easy, expert = map(sum, zip(*((cpu_s("easy", seed), cpu_s("expert", seed)) for seed in seeds), strict=True))
    print(f"easy {easy / len(seeds):.2f} s, expert {expert / len(seeds):.2f} s, ratio {expert / easy:.2f}")
