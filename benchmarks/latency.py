"""How long a reset, a step and a grade take on the local runtime, through each interface."""

import contextlib
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median

import httpx
from openenv import GenericEnvClient
from rig import FIRST_SEED, WARROOM, seconds, server, show

from warroom import make_env
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.env_api.library import run, shared_pool
from warroom.faults.tasks import WAR_ROOM_TASKS
from warroom.harness.records.options import Options
from warroom.harness.target import TICK_S
from warroom.harness.targets.shop.customers import Crowd
from warroom.harness.targets.shop.shop import Shop

SEEDS = range(FIRST_SEED, FIRST_SEED + 40)
LOOKS = ("logs payments", "metrics", "changes", "logs gateway", "sql SELECT * FROM pg_stat_activity", "ps", "trace")
HUNG_MS = 20
"""A request that took this long waited for a deadline: the shortest is the lock timeout, 25 ms."""
SETTLE_S = 0.5


async def bare_requests(shop: Shop) -> float:
    """Returns the seconds that a tick's requests take with nothing else, on the stack as it stands."""
    shop.stack.advance(TICK_S)
    writes, reads = shop.customers.plan(Crowd(shop.stack.crowd.extra_visitors))
    shop.customers.begin()
    started = time.perf_counter()
    for errand in writes + reads:
        await errand()
    return time.perf_counter() - started


def library() -> list[int]:
    """Returns the seeds whose faults hang no request."""
    pool, times, quick_seeds = shared_pool("local"), defaultdict(list), []
    with make_env("easy") as env:
        for seed in SEEDS:
            pool.warm = 1
            run(pool.drain())
            run(pool.ready())
            reset_s = seconds(lambda seed=seed: env.reset(seed=seed))
            run(pool.ready())
            steps = [seconds(env.step, look) for look in LOOKS]
            hangs = all(max(each.latency_ms for each in tick.requests) > HUNG_MS for tick in env.history.ticks)
            times["hung" if hangs else "step"] += steps
            times["reset"].append(reset_s)
            if not hangs:
                times["bare"] += [run(bare_requests(env.session.episode.target)) for _ in range(3)]
                quick_seeds.append(seed)
    step_s, bare_s = median(times["step"]), median(times["bare"])
    show(
        "Reset with a warm stack waiting, median",
        1000 * median(times["reset"]),
        "ms",
        f"worst {max(times['reset']):.1f} s",
    )
    show("A tick's bare requests, median", 1000 * bare_s, "ms")
    show("A look step, library, median", 1000 * step_s, "ms", f"{step_s / bare_s:.2f} x bare")
    if times["hung"]:
        share = f"{len(SEEDS) - len(quick_seeds)} of {len(SEEDS)} seeds"
        show("  where the fault hangs requests", 1000 * median(times["hung"]), "ms", share)
    remote(quick_seeds, bare_s)
    return quick_seeds


def remote(seeds: list[int], bare_s: float) -> None:
    def measure(name: str, reset: Callable[[int], object], step: Callable[[str], object]) -> None:
        resets, steps = [], []
        for seed in seeds:
            resets.append(seconds(reset, seed))
            time.sleep(SETTLE_S)  # The server builds its next warm stack meanwhile, which is timed by throughput.py.
            steps += [seconds(step, look) for look in LOOKS]
        show(f"A look step, {name}, median", 1000 * median(steps), "ms", f"{median(steps) / bare_s:.2f} x bare")
        show(f"Reset, {name}, median", 1000 * median(resets), "ms")

    with server() as (url, _), httpx.Client(base_url=url, timeout=60) as http:
        measure(
            "HTTP",
            lambda seed: http.post("/reset", json={"task_id": "easy", "seed": seed}).raise_for_status(),
            lambda line: http.post("/step", json={"action": line}).raise_for_status().json(),
        )
        with GenericEnvClient(base_url=url).sync() as env:
            measure(
                "WebSocket",
                lambda seed: env.reset(task_id="easy", seed=seed),
                lambda line: env.step({"action_type": "console", "command": line}),
            )


def whole_episodes() -> None:
    pool, thirty, grading = shared_pool("local"), [], []
    for seed in SEEDS[:15]:
        with make_env("hard", seed) as env:
            env.reset()
            run(pool.ready())
            thirty.append(sum(seconds(env.step, LOOKS[n % len(LOOKS)]) for n in range(30)))
    show("30 look steps on hard, median", median(thirty), "s", f"worst {max(thirty):.1f} s")

    def keep_last_step(*_: object) -> None:
        marks.append(time.perf_counter())

    for seed in SEEDS[:15]:
        marks = [time.perf_counter()]
        play(find_agent("reference"), LocalClient("local"), Options(task_id="easy", seed=seed), watch=keep_last_step)
        if len(marks) > 2:
            grading.append(marks[-1] - marks[-2])
        pool.warm = 0
    show("The last step with its hold, audit and grade, median", median(grading), "s")
    six = sum(
        seconds(play, find_agent("reference"), LocalClient("local"), Options(task_id=task, seed=FIRST_SEED))
        for task in WAR_ROOM_TASKS
    )
    show("The six war-room tasks by reference, building included", six, "s")


def commands() -> None:
    def command(*arguments: str) -> float:
        return median(seconds(lambda: subprocess.run(arguments, capture_output=True, check=True)) for _ in range(5))

    show("warroom --help", command(WARROOM, "--help"), "s")
    show("warroom run easy_0", command(WARROOM, "run", "easy_0", "--out", "runs/latency"), "s")
    with contextlib.ExitStack() as running:
        show("warroom up, until healthy", seconds(running.enter_context, server()), "s")


if __name__ == "__main__":
    library()
    whole_episodes()
    commands()
