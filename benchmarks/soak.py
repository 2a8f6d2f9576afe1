"""Many episodes in one process, by agents that wreck things. Nothing may grow. ``soak.py [EPISODES]``"""

import gc
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psutil
from rig import FIRST_SEED, show

from warroom import HarnessError
from warroom.agents.agent import Agent, AgentContext
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.env_api.library import run, shared_pool
from warroom.harness.records.options import Options
from warroom.harness.runtimes.folders import places
from warroom.harness.targets.shop.layout import APPS, ServiceName

BATCHES = 5
MARK = "left-behind"
WRECKING = (
    *(f"restart {service}" for service in ServiceName),
    *(f"scale {service} {replicas}" for service in APPS for replicas in (0, 3)),
    "failover",
    "rebuild-replica",
    "clear-cache",
    "redis SET queue:settlements junk",
    "redis FLUSHALL",
    "set cache maxmemory 1mb",
    "set cache replicaof '127.0.0.1 6380'",
    "set db max_connections 5",
    "edit /etc/postgresql/db.conf 1MB never",
    "set replica max_connections 5",
    "set edge listen 6379",
    "set gateway verify_tokens false",
    "sql DROP TABLE payments",
    "sql TRUNCATE ledger_entries",
    "sql ALTER TABLE payments DROP COLUMN status",
    "sql ALTER TABLE ledger_entries ALTER amount_cents TYPE text",
    "sql ALTER ROLE payments_app NOLOGIN",
    "sql ALTER ROLE operator PASSWORD 'lost'",
    "sql ALTER SYSTEM SET default_transaction_read_only = on",
    "sql SELECT pg_reload_conf()",
    "sql SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename LIKE '%app'",
    "sql replica SELECT pg_promote()",
    "sql replica SELECT pg_wal_replay_pause()",
    "kill",
    "kill",
    "kill",
)


def wreck(context: AgentContext) -> None:
    desk, rng = context.desk, Random(context.options.seed)
    if desk.look(f"redis EXISTS {MARK}") == "1":
        raise RuntimeError("state was carried over from an earlier episode")
    desk.do(f"redis SET {MARK} 1")
    for line in rng.sample(WRECKING, 4):
        desk.do(f"kill {rng.choice(desk.rows('ps'))['pid']}" if line == "kill" else line)


def episode(number: int) -> str | None:
    """Plays one episode, and returns what went wrong, if anything did."""
    agent = Agent("wrecker", wreck) if number % 2 else find_agent("random")
    options = Options(task_id="easy", seed=FIRST_SEED + number)
    try:
        played = play(agent, LocalClient("local"), options)
        failure = played.history.failure or played.crash
    except HarnessError as error:
        failure = str(error)
    return f"{agent.name}, seed {options.seed}: {failure}" if failure else None


def held() -> dict[str, int]:
    run(shared_pool("local").drain())
    gc.collect()
    process = psutil.Process()
    children = process.children(recursive=True)
    return {
        "MB": process.memory_info().rss >> 20,
        "supervisor MB": sum(child.memory_info().rss for child in children) >> 20,
        "descriptors": sum(each.num_fds() for each in (process, *children)),
        "processes": len(children),
        "ports": sum(len(each.net_connections()) for each in (process, *children)),
        "disk MB": shutil.disk_usage(places()[0]).used >> 20,
        "shared memory segments": len(Path("/proc/sysvipc/shm").read_text().splitlines()) - 1,
    }


def main(episodes: str = "2000") -> None:
    size, failures = int(episodes) // BATCHES, []
    with ThreadPoolExecutor(5) as threads:
        for batch in range(BATCHES):
            failed = list(filter(None, threads.map(episode, range(batch * size, (batch + 1) * size))))
            print(f"After {(batch + 1) * size}: {held()}", *failed, sep="\n  ", flush=True)
            failures += failed
    show("Inconclusive", 100 * len(failures) / (BATCHES * size), "%", f"{len(failures)} of {BATCHES * size}")


if __name__ == "__main__":
    main(*sys.argv[1:])
