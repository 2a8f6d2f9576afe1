"""Only the host can leave an episode with no score. WARROOM_SEEDS=N plays N times as many random episodes."""

import asyncio
import contextlib
import os
import signal
import time
from random import Random

import psutil
import pytest

from tests.support.episodes import play, said, stack_of
from warroom import make_env
from warroom.env_api.library import run
from warroom.faults.registry import built_in
from warroom.harness.episode import episode
from warroom.harness.episode.hold import hold
from warroom.harness.episode.stalls import STALL_S
from warroom.harness.episode.turns import turn
from warroom.harness.language.console import line_of
from warroom.harness.runtimes.docker.engine import api
from warroom.harness.targets.shop import host_trouble

SERVICES = ("edge", "gateway", "auth", "payments", "worker", "cache", "db", "replica")
SLEEPING_VIEW = [
    "sql ALTER TABLE customers RENAME TO kept",
    "sql CREATE VIEW customers AS SELECT kept.* FROM kept, pg_sleep(7)",
    "sql GRANT SELECT ON customers TO auth_app",
]
HOSTILE = [
    *(f"restart {name}" for name in SERVICES),
    *(f"scale {name} {count}" for name in SERVICES[1:5] for count in (0, 3)),
    *(f"weight {name} 1 {weight}" for name in SERVICES[1:5] for weight in (0, 10)),
    *("failover", "rebuild-replica", "clear-cache", "clear-queue", "rollback", "ps", "trace", "metrics", "changes"),
    "set db max_connections 5",
    "set replica max_connections 5",
    "set db default_transaction_read_only on",
    "set db synchronous_standby_names nobody",
    "set replica recovery_min_apply_delay 1d",
    "set cache maxmemory 1mb",
    "set cache replicaof '127.0.0.1 6380'",
    "set cache user app off >x ~* -@all",
    "set edge listen 8101",
    "set gateway upstream_timeout_ms 1",
    "edit /etc/postgresql/db.conf 'random_page_cost = ' 'random_page_cost = x'",
    "edit /etc/redis/redis.conf +ping +nosuch",
    "redis SET queue:settlements text",
    'redis RPUSH queue:settlements \'[]\' 7 null \'{"kind": "settle", "payment_id": []}\'',
    "redis SETRANGE ballast 20000000 x",
    "redis SWAPDB 0 1",
    "redis BLPOP nothing 0",
    "redis FLUSHALL",
    "sql SET client_encoding='EUC_TW'",
    "sql SELECT set_config('client_encoding', 'EUC_TW', false), 'é'",
    "sql /* /* */ */ COPY payments FROM STDIN",
    "sql SELECT 'infinity'::date, '294276-12-31'::timestamp, '1 millennium'::interval * 100",
    "sql SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename <> 'postgres'",
    "sql SELECT admin.drop_replication_slot('replica')",
    "sql replica SELECT pg_promote()",
    "sql replica SELECT pg_wal_replay_pause()",
    "sql ALTER SYSTEM SET default_transaction_read_only = on",
    "sql ALTER SYSTEM SET synchronous_standby_names = 'nobody'",
    "sql ALTER ROLE operator SET client_encoding = 'EUC_TW'",
    "sql ALTER ROLE operator SET statement_timeout = 1",
    "sql ALTER ROLE operator PASSWORD 'lost'",
    "sql ALTER ROLE payments_app NOLOGIN",
    "sql ALTER ROLE worker_app RENAME TO other",
    "sql REVOKE ALL ON payments, customers FROM reader, shop_owner",
    "sql DROP OWNED BY shop_owner CASCADE",
    "sql DROP TABLE payments",
    "sql ALTER TABLE payments DROP id CASCADE",
    "sql ALTER TABLE payments ALTER amount_cents TYPE numeric USING 'NaN'",
    "sql ALTER TABLE payments ALTER customer_id TYPE int[] USING ARRAY[customer_id]",
    "sql ALTER TABLE payments ALTER idempotency_key TYPE json USING '{}'",
    "sql ALTER TABLE ledger_entries ALTER amount_cents TYPE numeric USING 1e30",
    "sql ALTER TABLE ledger_entries ALTER payment_id TYPE bigint[] USING ARRAY[payment_id]",
    "sql ALTER TABLE customers ALTER id TYPE text",
    "sql UPDATE customers SET salt = repeat('x', 100000)",
    "sql INSERT INTO ledger_entries (account_id, amount_cents) SELECT 1, 0 FROM generate_series(1, 50000)",
    "sql ALTER TABLE payments ADD CHECK (pg_sleep(0.3) IS NOT NULL) NOT VALID",
]


@pytest.mark.parametrize("seed", range(6 * int(os.environ.get("WARROOM_SEEDS", 1))))
def test_no_actions_make_an_episode_inconclusive_or_its_end_unbounded(seed):
    rng = Random(seed)
    with make_env(f"fault:{rng.choice(sorted(built_in()))}", seed) as env:
        env.reset()
        for line in rng.sample(HOSTILE, 9):
            killed = rng.choice(stack_of(env).processes.live())
            if env.step(f"kill {killed.pid}" if rng.random() < 0.1 else line)[2]:
                break
        else:
            started = time.monotonic()
            env.step("done")
            assert time.monotonic() - started < 30
        history = env.history
    assert history.grade.status == "graded", (history.failure, [line_of(step.action) for step in history.steps])


def test_a_stack_that_sleeps_is_cut_off_and_graded(monkeypatch):
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        env.step("restart cache")
        run(stack_of(env).sql("; ".join(line.removeprefix("sql ") for line in SLEEPING_VIEW)))
        monkeypatch.setattr(episode, "HOLD_DEADLINE_S", 1)
        result = env.step("done cache_down")[0].grade
        assert env.history.hold == [] and "too slow" in result.reasons[0]
    assert (result.status, result.recovered) == ("graded", False)


def test_a_turn_that_only_waits_is_handed_on():
    async def both():
        turns, second_ran = asyncio.Semaphore(1), asyncio.Event()

        async def second():
            async with turn(turns):
                second_ran.set()

        async with turn(turns):
            waiting = asyncio.create_task(second())
            await asyncio.sleep(0)
            assert not second_ran.is_set()
            await asyncio.wait_for(waiting, 60)
        await asyncio.sleep(0.01)
        await turns.acquire()
        return turns.locked()

    assert asyncio.run(both())


def test_a_setting_of_the_session_is_a_wrong_action():
    history = play("fault:cache_down", "sql SET client_encoding='EUC_TW'", rewards="shaped")
    assert "wrong_action" in history.steps[0].reward.parts and "no effect" in said(history)[0]
    assert history.grade.status == "graded"


def _own_process(env, word):
    """A program of this test's own stack."""
    root = str(stack_of(env).runtime.root)
    for each in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):  # An earlier stack may still be ending.
            line = " ".join(each.cmdline())
            if root in line and word in line:
                return each
    raise LookupError(word)


@pytest.mark.parametrize(
    ("word", "number"),
    [
        ("var/lib/db ", signal.SIGKILL),
        ("var/lib/db ", signal.SIGTERM),
        ("var/lib/replica ", signal.SIGQUIT),
        ("nginx", signal.SIGTERM),
        ("nginx", signal.SIGSTOP),
    ],
)
def test_a_server_that_is_killed_from_outside_gives_no_score(word, number):
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        env.step("restart cache")
        _own_process(env, word).send_signal(number)
        result = env.step("done cache_down")[0].grade
    assert (result.status, result.score) == ("inconclusive", None) and "from outside" in result.reasons[0]


@pytest.mark.parametrize(("own_files_bytes", "status"), [(2**40, "inconclusive"), (0, "graded")])
def test_a_full_disk_gives_no_score_unless_the_responder_filled_it(monkeypatch, own_files_bytes, status):
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        monkeypatch.setattr(host_trouble, "FULL_DISK_BYTES", 2**60)
        monkeypatch.setattr(host_trouble, "OWN_FILES_BYTES", own_files_bytes)
        assert env.step("done")[0].grade.status == status


@pytest.mark.parametrize(("repair", "status"), [("wait", "inconclusive"), ("restart cache", "graded")])
def test_a_stall_gives_no_score_only_if_the_hold_fails(monkeypatch, repair, status):
    async def stalled_hold(*arguments):
        time.sleep(STALL_S + 0.5)
        async for played in hold(*arguments):
            yield played

    monkeypatch.setattr(episode, "hold", stalled_hold)
    assert play("fault:cache_down", repair, "done").grade.status == status


@pytest.mark.docker
def test_a_container_that_is_killed_from_outside_gives_no_score_and_one_killed_by_a_shell_does():
    with make_env("fault:cache_down", 0, "docker") as env:
        env.reset()
        api().kill(stack_of(env).runtime.group.containers["db"].id)
        assert env.step("done")[0].grade.status == "inconclusive"
    lines = ("shell auth kill -STOP -1", "shell payments kill -9 -1", "shell edge kill 1", "restart auth", "done")
    assert play("fault:cache_down", *lines, runtime="docker").grade.status == "graded"
