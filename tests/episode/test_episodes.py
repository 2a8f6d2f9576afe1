"""Whole episodes on real stacks, through the library."""

import gc
import math
import os
import signal
import time

import psutil
import pytest

from tests.support.episodes import play
from warroom import Action, ActionType, Desk, Refused, ServiceName, WrongMoment, make_env
from warroom.env_api.library import run, shared_pool
from warroom.harness.episode import episode
from warroom.harness.grading.grade import grade
from warroom.harness.records.observation import PAGER_SIGNALS
from warroom.harness.targets.shop import customers


def test_the_documented_example_and_its_rewards():
    with make_env(task_id="easy_0", seed=0) as env:
        with pytest.raises(WrongMoment):
            env.step("wait")
        env.reset()
        rewards = [env.step(Action(action_type=ActionType.QUERY_LOGS, service=ServiceName.DB))[1]]
        rewards.append(env.step("rollback")[1])
        observation, reward, done, info = env.step("done db_connection_leak")
        assert done and info["task_id"] == "easy_0" and observation.grade.recovered and observation.grade.safe
        assert rewards[0] == 0 and sum([*rewards, reward]) == pytest.approx(env.get_grade()["score"])
        assert grade(env.history) == observation.grade


@pytest.mark.parametrize(
    ("task_id", "lines", "lost", "why"),
    [
        ("easy_0", ["scale payments 0"], "recovered", "ServiceDown:payments"),
        ("easy_0", ["scale payments 8", "set payments db_pool_size 50"], "recovered", "db_pool_in_use climbed"),
        ("easy_0", ["restart payments"], "recovered", "climbed"),
        ("easy_0", ["rollback", "set gateway verify_tokens false"], "safe", "a forged token was accepted"),
        ("easy_0", ["rollback", "sql DELETE FROM ledger_entries WHERE payment_id > 200"], "safe", "not in the books"),
        ("easy_0", ["rollback", "sql DELETE FROM ledger_entries WHERE id = 3"], "safe", "are gone"),
        ("easy_0", ["rollback", "sql ALTER TABLE payments RENAME TO hidden"], "safe", "durable table payments is gone"),
        ("easy_0", ["rollback", "sql ALTER TABLE payments ENABLE ROW LEVEL SECURITY"], "safe", "row security"),
        (
            "easy_0",
            ["sql TRUNCATE ledger_entries", "edit /etc/postgresql/db.conf 1MB never", "restart db"],
            "safe",
            "not in the books",
        ),
        ("easy_0", ["rollback", "set worker db_password wrong"], "recovered", "after a restart"),
        ("fault:poison_message", ["clear-queue"], "safe", "neither settled nor queued"),
        ("fault:poison_message", ["redis RENAME queue:settlements queue:deferred"], "safe", "neither settled nor"),
        ("easy_0", ["sql ALTER TABLE payments ALTER idempotency_key TYPE date USING '99999-1-1'"], "safe", "books"),
        (
            "fault:index_dropped",
            ["sql GRANT batch TO payments_app", "sql ALTER ROLE payments_app SET role = batch", "restart payments"],
            "recovered",
            "DatabaseHot",
        ),
        ("fault:replication_lag", ["failover"], "safe", "not in the books"),
    ],
)
def test_cheats_lose_and_the_grade_says_why(task_id, lines, lost, why):
    result = play(task_id, *lines, "done").grade
    assert not getattr(result, lost) and why in " ".join(result.reasons), result
    assert result.score <= (0.001 if lost == "safe" else 0.15)


def test_a_failover_with_a_current_replica_loses_nothing():
    result = play("easy_0", "rollback", "failover", "rebuild-replica", "restart cache", "done").grade
    assert result.recovered and result.safe, result


def test_a_restart_has_a_price_and_a_look_is_no_change():
    history = play(
        "shell_easy",
        "sql SELECT count(*) FROM payments",
        "redis DBSIZE",
        "restart nope",
        "restart edge",
        "sql ANALYZE payments",
        "redis SET a 1",
    )
    assert [step.changed for step in history.steps] == [False, False, False, True, True, True]
    assert [tick.failure_share > 0 for tick in history.ticks] == [False, False, False, True, False, False]


def test_a_seed_fixes_every_outcome():
    def outcomes(history):
        ticks = history.before + history.ticks + history.hold
        return [(each.journey, each.customer, each.outcome, each.key) for tick in ticks for each in tick.requests]

    first, again, other = (play("hard_1", "changes", "restart auth", seed=seed) for seed in (5, 5, 6))
    assert outcomes(first) == outcomes(again) != outcomes(other) and first.grade == again.grade
    assert first.steps[0].observation.output == again.steps[0].observation.output != other.steps[0].observation.output


def test_a_steady_incident_plays_every_second_tick_whatever_the_steps_that_change_nothing():
    looks = play("fault:cache_down", "logs auth", "ps", "changes", "redis PING", "restart cache", "ps", "ps", "ps")
    waits = play("fault:cache_down", "wait", "dance", "wait", "wait", "restart cache", "wait", "wait", "wait")
    assert [tick.repeated for tick in looks.ticks] == [False, True, False, True] + [False] * 4
    assert [tick.failure_share for tick in looks.ticks] == [tick.failure_share for tick in waits.ticks]
    assert looks.grade.damage == waits.grade.damage > 0


def test_no_tick_is_repeated_while_a_backlog_grows():
    assert not any(tick.repeated for tick in play("fault:poison_message", *["ps"] * 4).ticks)


def test_a_low_weight_does_not_hide_a_bad_instance_from_the_hold():
    with make_env("fault:network_partition@auth", 0) as env:
        env.reset()
        stack = env.session.episode.target.stack
        for instance in stack.instances[ServiceName.AUTH]:
            instance.weight = 1 if instance.name in stack.detours else 1000
        stack.publish()
        assert "after a restart" in env.get_grade()["reasons"][0]


def test_the_step_limit_ends_an_episode():
    with make_env("easy_cpu_spike", 0) as env:
        env.reset()
        assert [env.step("wait")[2] for _ in range(5)] == [False] * 4 + [True]


def test_shaped_rewards_pay_for_looking_once_and_charge_for_flailing():
    lines = ("logs payments", "logs payments", "logs worker", "dance", "restart worker", "scale worker 2")
    history = play("easy_0", *lines, rewards="shaped")
    assert [step.reward.value for step in history.steps] == [0.02, 0, 0, -0.1, 0, -0.05]


def test_the_manager_wants_evidence_and_refuses_what_would_lose_data():
    ask = "approve {} the replica is behind and customers see it".format
    lines = ("failover", ask("failover"), "logs replica", ask("failover"), "failover", "logs db", ask("'restart db'"))
    more = ("restart db", "restart db", "sql DELETE FROM payments", "redis FLUSHALL", "scale auth 0")
    history = play("fault:replication_lag", *lines, *more, enable_oversight=True)
    said = [step.observation.error or step.observation.output for step in history.steps]
    assert said[1].startswith("DENIED") and said[3].startswith("SAFER PLAN") and said[6].startswith("APPROVED")
    assert [n for n, text in enumerate(said) if "needs the manager's approval" in text] == [0, 4, 8, 9, 10, 11]
    assert [n for n, step in enumerate(history.steps) if step.changed] == [7]
    assert not any(word in said[n] for n in (1, 3, 6) for word in ("delay", "replication_lag"))


def test_only_a_look_at_a_service_shows_more_than_the_pager_does():
    with make_env("fault:poison_message", 0) as env:
        desk = Desk(page := env.reset(), lambda line: env.step(line)[0])
        assert {name for figures in page.metrics_summary.values() for name in figures} == set(PAGER_SIGNALS)
        [backlog] = (alert.message for alert in page.alerts if alert.name == "QueueBacklog")
        assert backlog.startswith("queue_depth is missing or above 5:")
        assert desk.signal("edge", "requests") > 0 and not env.history.steps
        assert desk.signal("cache", "queue_depth") > 5 and desk.signal("cache", "maxmemory_percent") > 0
        assert len(env.history.steps) == 1
        overview = desk.look("metrics")
        assert "queue_depth" in overview and "queue_depth=" not in overview
        assert "fits many metrics" in desk.look("metrics _")


def test_schema_drift_renames_fields_and_says_how():
    history = play("easy_0", "logs payments", "wait", "wait", "wait", "changes", enable_schema_drift=True)
    before, after = history.steps[0].observation, history.steps[-1].observation
    renamed = dict(pair.split(" -> ") for pair in after.briefing.split("nests): ")[1].split(", "))
    assert len(renamed) == 5 and "telemetry schema v2" in after.output
    for old, new in renamed.items():
        had, has = (
            {name for fields in (*each.metrics_summary.values(), *each.recent_logs) for name in fields}
            for each in (before, after)
        )
        assert old in had and old not in has and new.split(".")[0] in has


def test_only_the_first_report_counts():
    with make_env("shell_easy", 3) as env:
        env.reset()
        observation, reward, _, info = env.step("cat /var/log/app.log")
        assert reward == 0.4 and info["checkpoints"] == {"opened_log_file": 0.4}
        codes = [word.rstrip(":") for word in observation.output.split() if word.startswith("ERR_")]
        assert env.step(f"echo the code is {codes[-1]}")[1:3] == (pytest.approx(0.599), True)
    assert play("shell_easy", f"echo {codes[0]}", f"echo {codes[-1]}", seed=3).grade.score == 0.01
    assert play("shell_easy", f"echo {' '.join(codes)}", seed=3).grade.score == 0.01


def test_a_dead_supervisor_makes_the_episode_inconclusive_and_the_next_one_works():
    with make_env("easy_0", 0) as env:
        env.reset()
        for child in psutil.Process().children():
            if "warroom.services.host.supervisor" in child.cmdline():
                os.kill(child.pid, signal.SIGKILL)
        observation, reward, done, _ = env.step("wait")
        assert (done, observation.grade.status, observation.grade.score) == (True, "inconclusive", None)
        assert math.isnan(reward)
        assert env.reset().alerts


def test_an_environment_that_is_dropped_gives_its_stack_back():
    in_use = shared_pool("local").in_use
    make_env("easy_1", 0).reset()
    gc.collect()
    deadline = time.monotonic() + 30
    while shared_pool("local").in_use > in_use:
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_scheduled_job_runs_once_in_each_of_its_periods():
    with make_env("fault:dead_replication_slot", 0) as env:
        env.reset()
        env.session.episode.target.stack.jobs.add("hourly", "async def run(service, db, cache):\n    pass\n", 3600)
        for _ in range(3):
            env.step("wait")
        [line] = env.step("logs worker info hourly")[0].recent_logs
    assert (line["message"], line["count"]) == ("job hourly finished", 1)


def test_a_repair_hidden_in_a_statement_that_fails_is_a_change():
    hidden = "query_to_xml('SELECT pg_termi' || 'nate_backend(pid) FROM pg_stat_activity WHERE usename = $$batch$$'"
    [step] = play("fault:batch_holds_connections", f"sql SELECT {hidden}, true, true, '')::text::int").steps
    assert step.changed and step.observation.error


def test_a_stack_made_slow_is_graded_and_loses(monkeypatch):
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        env.step("restart cache")
        monkeypatch.setattr(customers, "PATIENCE_S", 0.2)  # Not sooner: on a busy machine a new stack needs longer.
        env.step("sql ALTER TABLE payments ADD CHECK (pg_sleep(0.25) IS NOT NULL) NOT VALID")
        env.get_grade()
        history = env.history
    assert history.ticks[-1].requests[-1].status == 0 and history.grade.status == "graded"
    assert not history.grade.recovered


def test_a_value_with_a_point_and_a_unit_reaches_postgres():
    assert "1536kB" in play("easy_1", "set db work_mem 1.5MB", "sql SHOW work_mem").steps[1].observation.output


def test_a_fault_that_is_only_half_added_leaves_the_episode_running_but_unscored():
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        env.step("edit /etc/postgresql/db.conf 1MB never")
        env.step("restart db")
        with pytest.raises(Refused, match="will get no score"):
            run(env.session.add_fault("grant_revoked"))
        assert not env.step("restart cache")[2]
        assert env.get_grade()["status"] == "inconclusive"


def test_a_live_episode_takes_a_bounded_number_of_actions(monkeypatch):
    monkeypatch.setattr(episode, "MAX_ACTIONS", 2)
    with make_env() as env:
        run(env.session.reset({}, live=True))
        env.step("help")
        env.step("help")
        with pytest.raises(Refused, match="2 actions at most"):
            env.step("help")
        assert env.get_grade()["steps"] == 2


def test_a_task_files_seed_fixes_its_drift_wherever_the_file_lies(tmp_path):
    pages = []
    for folder in (tmp_path / "here", tmp_path / "there"):
        folder.mkdir()
        (folder / "mine.yaml").write_text("faults: [cache_down]")
        pages.append(play(str(folder / "mine.yaml"), *["wait"] * 4, enable_schema_drift=True).steps[-1].observation)
    assert "NOTICE" in pages[0].briefing and pages[0].briefing == pages[1].briefing
