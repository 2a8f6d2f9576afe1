"""Do the same seed and actions get the same score on a busy host, and on Docker? ``sameness.py [PAIRS] [docker]``"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from random import Random

from rig import FIRST_SEED, show

from warroom import Grade, History, make_env
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.harness.records.options import Options

AGENTS = ("reference", "runbook", "try-all", "reference", "loudest")
TIERS = ("easy", "easy", "medium", "hard")
BUSY_LOOPS = 4
AT_ONCE = 8
"""This many episodes run at once on the busy host, which adds to the load and keeps the run short."""


@contextlib.contextmanager
def busy_host() -> Iterator[None]:
    loop = "import time\nend = time.time() + 3600\nwhile time.time() < end: pass"
    loops = [subprocess.Popen([sys.executable, "-c", loop]) for _ in range(BUSY_LOOPS)]
    try:
        yield
    finally:
        for process in loops:
            process.kill()
            process.wait()


def first(number: int) -> History:
    options = Options(task_id=TIERS[number % len(TIERS)], seed=FIRST_SEED + number)
    return play(find_agent(AGENTS[number % len(AGENTS)]), LocalClient("local"), options).history


def again(history: History, runtime: str = "local") -> Grade:
    pauses = Random(history.options.seed)
    with make_env(history.options.task_id, history.options.seed, runtime) as env:
        env.reset()
        for step in history.steps:
            time.sleep(pauses.uniform(0, 0.3))
            env.step(step.action)
        return Grade(**env.get_grade())


def main(pairs: str = "300", runtime: str = "local") -> None:
    originals = list(map(first, range(int(pairs))))
    load, at_once = (busy_host(), AT_ONCE) if runtime == "local" else (contextlib.nullcontext(), 2)
    with load, ThreadPoolExecutor(at_once) as threads:
        repeats = list(threads.map(lambda history: again(history, runtime), originals))
    verdicts = scores = 0
    for history, repeat in zip(originals, repeats, strict=True):
        original = history.grade
        assert original
        same_verdict = (original.recovered, original.safe) == (repeat.recovered, repeat.safe)
        scored = original.score is not None and repeat.score is not None
        same_score = scored and abs((original.score or 0) - (repeat.score or 0)) <= 0.02
        if same_verdict:
            verdicts += 1
        if same_score:
            scores += 1
        if not (same_verdict and same_score):
            print(history.agent, history.options.task_id, history.options.seed, original, repeat, sep="\n  ")
    where = "a busy host" if runtime == "local" else runtime
    show(f"Recovered and safe agree with {where}", 100 * verdicts / len(repeats), "%", f"{verdicts} of {len(repeats)}")
    show(f"Scores within 0.02 of {where}", 100 * scores / len(repeats), "%", f"{scores} of {len(repeats)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
