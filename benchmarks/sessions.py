"""One server holds 64 sessions at once, and each is played to its end. Also what a waiting stack costs."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
from rig import FIRST_SEED, pss_mb, server, show, total

from warroom.agents.agent import Agent, AgentContext
from warroom.agents.clients import HttpClient
from warroom.agents.play import Played, play
from warroom.agents.roster import find_agent
from warroom.harness.records.options import Options

SESSIONS = 64
IDLE_S = 20


def cpu_s(processes: list[psutil.Process]) -> float:
    return total(processes, lambda process: sum(process.cpu_times()[:4]))


def main() -> None:
    with server("--max-sessions", str(SESSIONS)) as (url, process):
        empty_mb = pss_mb([process, *process.children(recursive=True)])
        all_there, reference = threading.Barrier(SESSIONS + 1, timeout=600), find_agent("reference")

        def wait_then_repair(context: AgentContext) -> None:
            all_there.wait()
            all_there.wait()
            reference.play(context)

        def session(seed: int) -> Played:
            return play(Agent("reference", wait_then_repair), HttpClient(url), Options(task_id="easy", seed=seed))

        with ThreadPoolExecutor(SESSIONS) as threads:
            playing = threads.map(session, range(FIRST_SEED, FIRST_SEED + SESSIONS))
            all_there.wait()
            started = time.perf_counter()
            status = httpx.post(f"{url}/reset", headers={"X-Session-Id": "one too many"}).status_code
            show("Refusing one more session", 1000 * (time.perf_counter() - started), "ms", f"status {status}")
            time.sleep(3)
            everything = [process, *process.children(recursive=True)]
            held_mb, before_s = pss_mb(everything), cpu_s(everything)
            time.sleep(IDLE_S)
            idle_percent = 100 * (cpu_s(everything) - before_s) / IDLE_S / SESSIONS
            all_there.wait()
            started = time.perf_counter()
            recovered = sum(played.grade.recovered for played in playing)
        show(f"Memory of a server with {SESSIONS} sessions (PSS)", held_mb, "MB", f"{empty_mb:.0f} MB with none")
        show("Memory of a stack (PSS)", (held_mb - empty_mb) / SESSIONS, "MB")
        show("CPU of a waiting stack", idle_percent, "% core")
        show("All played to the end", time.perf_counter() - started, "s", f"{recovered} of {SESSIONS} recovered")


if __name__ == "__main__":
    main()
