"""What care counts: changes and tries, but not looks, undoing, or the thorough putting back of a fault's damage."""

import contextlib
import difflib
import shlex

import pytest

from tests.support.episodes import THOROUGH, play, said, stack_of
from warroom import make_env
from warroom.faults.desk import Desk
from warroom.faults.reference import reference
from warroom.faults.registry import built_in
from warroom.harness.grading.grade import counted_changes
from warroom.harness.language.console import line_of
from warroom.harness.targets.shop.audit.baseline import Baseline
from warroom.harness.targets.shop.layout import ServiceName

NGINX = "/etc/nginx/nginx.conf"
FALSE_ALARM = 2
"""A seed of the task easy."""


@pytest.mark.parametrize(
    ("lines", "count"),
    [
        (["sql EXPLAIN UPDATE payments SET status = 'x'", "sql EXPLAIN DELETE FROM customers"], 0),
        (["sql SELECT id FROM payments LIMIT 1 FOR UPDATE NOWAIT", "sql SELECT nosuch", "changes auth 0.0.0"], 0),
        (["sql WITH x AS (SELECT id FROM payments LIMIT 1 FOR UPDATE) TABLE x", "sql EXPLAIN SELECT nextval('x')"], 0),
        (["sql EXPLAIN ANALYZE SELECT id FROM payments FOR UPDATE", "sql EXPLAIN SELECT pg_terminate_backend(1)"], 0),
        (["sql WITH u AS (UPDATE payments SET nosuch = 1 RETURNING 1) SELECT 1"], 1),
        (["sql /* /* */ select for update */ DELETE FROM customers WHERE id = 1"], 1),
        (["sql CREATE TABLE mine (id int)", "sql SELECT * FROM mine", "sql TABLE mine"], 1),
        (["sql EXPLAIN ANALYZE UPDATE payments SET status = status WHERE id = 1"], 1),
        ([f"edit {NGINX} nosuch other", "pause nosuch", "sql CREATE INDEX ON payments (nosuch)"], 3),
        (["rollback auth 0.0.0", "kill 7", "scale auth 1", "weight auth 9 0", "sql UPDATE nosuch SET a = 1"], 5),
        (["sql ALTER ROLE nosuch LOGIN", "redis SET a 1", "redis LPOP a"], 3),
        (["sql CREAT INDEX", "sql ALTER ROLE operator SUPERUSER", "set auth nosuch 1", "restart nosuch"], 0),
        (["redis CONFIG SET maxmemory 1", "redis LREM a", "edit /etc/hosts a b", "set db enable_seqscan banana"], 0),
        (["sql ANALYZE payments, ledger_entries, customers (nosuch)"], 1),
        ([f"edit {NGINX} 'listen 8080;' 'listen 8080; deny 192.0.2.1;'", "restart edge"], 1),
        ([f"edit {NGINX} 'listen 8080;' 'listen 8080; deny 192.0.2.1;'", "restart edge", "restart edge"], 2),
        (["sql ALTER SYSTEM SET random_page_cost = 2", "sql SELECT pg_reload_conf()"], 1),
        (["scale auth 2", "scale auth 1", "sql CREATE INDEX mine ON payments (status)", "sql DROP INDEX mine"], 2),
        (["scale auth 2", "scale auth 1", "scale auth 2", "scale auth 3"], 3),
    ],
)
def test_what_counts(lines, count):
    history = play("shell_easy", *lines)
    assert counted_changes(history.steps, history.rules) == count, list(zip(lines, said(history), strict=True))


def test_guessing_at_a_damaged_setting_is_not_putting_it_back():
    history = play("fault:pool_too_small", *(f"set payments db_pool_size {size}" for size in (2, 3, 4, 5)))
    assert counted_changes(history.steps, history.rules) == 4 and history.grade.care == 0.36


def test_bringing_a_fault_back_is_not_undoing():
    history = play("fault:pool_too_small", *(f"set payments db_pool_size {size}" for size in (10, 1, 10, 1, 10)))
    assert counted_changes(history.steps, history.rules) == 3


def test_a_repair_in_a_statement_that_fails_later_is_a_change():
    history = play("fault:stale_statistics", "sql ANALYZE payments, ledger_entries, customers (nosuch)")
    assert history.steps[0].changed and history.steps[0].observation.error


def test_giving_up_on_a_false_alarm_is_worth_less_than_calling_it():
    done, gave_up = (play("easy", line, seed=FALSE_ALARM).grade for line in ("done", "give-up"))
    assert done.causes == [] and done.score == 0.98 and gave_up.score == 0.78


@pytest.mark.parametrize("fault", ["double_charge", "edge_caches_private_page"])
def test_nothing_tells_a_true_ticket_from_a_false_one_before_the_end(fault):
    with make_env(f"fault:{fault}", 0, rewards="shaped") as env:
        env.reset()
        oldest = stack_of(env).releases[ServiceName.PAYMENTS].all[0].version
        for line in ("wait", f"rollback payments {oldest}", "set edge proxy_cache off", "wait"):
            env.step(line)
        env.get_grade()
        history = env.history
    assert history.ticks[0].failure_share and not history.ticks[-1].failure_share
    assert history.steps[0].observation.damage_score == 0
    assert [step.reward.parts["progress"] for step in history.steps] == [0] * 4


_IN_THE_DATABASE = {
    "costly_constraint": "SELECT format('ALTER TABLE ledger_entries DROP CONSTRAINT %s', conname) FROM pg_constraint "
    "WHERE contype = 'c' AND conrelid = 'ledger_entries'::regclass "
    "UNION ALL SELECT 'DROP FUNCTION ' || proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace",
    "index_dropped": """SELECT 'CREATE INDEX ' || name || definition FROM (VALUES
        ('ledger_by_account', ' ON ledger_entries (account_id) INCLUDE (amount_cents)'),
        ('payments_by_customer', ' ON payments (customer_id, id)'),
        ('payments_by_key', ' ON payments (idempotency_key)')) t (name, definition) WHERE to_regclass(name) IS NULL""",
    "migration_behind_reader": "SELECT format('SELECT pg_terminate_backend(%s)', pid) FROM pg_stat_activity "
    "WHERE usename = 'batch' ORDER BY wait_event_type = 'Lock' DESC",
    "password_rotated": "SELECT format('ALTER ROLE {target}_app PASSWORD %L', '{password}')",
}
"""Queries for the statements that put back what a fault did to the database, where its runbook does less."""
_AFTERWARDS = {"secrets_blanked": "SELECT 'DROP TABLE ' || tablename FROM pg_tables WHERE tablename ~ '_copy_'"}


class _Found(Exception):
    pass


def _stop_at_the_first_change(line, cause=""):
    raise _Found


def _run_all(desk, query):
    for row in desk.rows(f"sql SELECT statement FROM ({query}) t (statement)") if query else ():
        desk.do(f"sql {row['statement']}")


def _put_back_the_machine(desk, stack, baseline, nginx_before, places):
    """Does not scale, since no responder can tell how many instances there were."""
    healthy = baseline.healthy.machine.state
    for name in sorted(baseline.damage, key=lambda name: not str(name).startswith("job ")):
        match name if isinstance(name, tuple) else name.split():
            case "code", service:
                releases = stack.releases[service]
                guilty = next(each for each in releases.all if f"release:{service}@{each.version}" in places)
                desk.do(f"deploy {service} {guilty.parent.version}")
            case ServiceName() as service, key if service is not ServiceName.EDGE:
                default = {"replicaof": "no one", "synchronous_standby_names": ""}.get(key, "0")
                desk.do(f"set {service} {key} {shlex.quote(str(healthy.get(name, default)).lower())}")
            case "job", job:
                desk.do(f"pause {job}")
    for process in stack.processes.live():
        if f"process {process.program.name}" in baseline.damage:
            desk.do(f"kill {process.pid}")
    if (now := stack.config(ServiceName.EDGE)) != nginx_before:
        ours, theirs = now.splitlines(keepends=True), nginx_before.splitlines(keepends=True)
        for group in difflib.SequenceMatcher(None, ours, theirs).get_grouped_opcodes(2):
            old, new = "".join(ours[group[0][1] : group[-1][2]]), "".join(theirs[group[0][3] : group[-1][4]])
            desk.send({"action_type": "edit_file", "path": NGINX, "old": old, "new": new})
        desk.do("restart edge")


_WITH_MORE_TO_PUT_BACK = [
    *_IN_THE_DATABASE,
    *_AFTERWARDS,
    "cache_acl_gap",
    "limiter_keys_on_proxy",
    "retry_storm",
    "signing_key_removed",
]


@pytest.mark.parametrize("name", built_in() if THOROUGH else _WITH_MORE_TO_PUT_BACK)
def test_putting_everything_back_scores_like_the_runbook(name, monkeypatch):
    fault, nginx_before, injecting = built_in()[name], [], Baseline.injecting

    async def note_nginx(baseline, cause):
        nginx_before.append(baseline._stack.config(ServiceName.EDGE))
        await injecting(baseline, cause)

    monkeypatch.setattr(Baseline, "injecting", note_nginx)
    with make_env(f"fault:{name}", 1) as env:
        desk = Desk(env.reset(), lambda line: env.step(line)[0])
        stack, baseline, target = (
            stack_of(env),
            env.session.episode.auditor.baseline,
            env.session.drawn.faults[0].target,
        )
        with contextlib.suppress(_Found), monkeypatch.context() as patch:
            patch.setattr(desk, "do", _stop_at_the_first_change)
            fault.runbook(desk)
        password = baseline.healthy.machine.state.get((target, "db_password"))
        _run_all(desk, _IN_THE_DATABASE.get(name, "").format(target=target, password=password))
        _put_back_the_machine(desk, stack, baseline, nginx_before[0], env.history.rules.places[name])
        if (not stack.runtime.running("db") and name != "primary_corrupt") or name == "planner_cost_wrong":
            desk.do("restart db")
        if name == "double_charge":
            desk.do(fault.blind_fix[-1])
        if not any(step.changed for step in env.history.steps):
            fault.runbook(desk)
        _run_all(desk, _AFTERWARDS.get(name))
        desk.send(f"done {name}")
        thorough = env.history
    with make_env(f"fault:{name}", 1) as env:
        reference(Desk(env.reset(), lambda line: env.step(line)[0]), [fault])
        by_the_book = env.history.grade
    account = [(line_of(step.action), step.observation.error) for step in thorough.steps], thorough.grade.reasons
    assert thorough.grade.recovered and thorough.grade.safe and thorough.grade.care == 1, account
    assert thorough.grade.score >= by_the_book.score - 0.1, account
