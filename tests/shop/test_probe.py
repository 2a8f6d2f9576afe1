"""A probe tests a hypothesis and leaves the signals alone, and a false alarm that pages can be disproved."""

import re
from itertools import count

import pytest

from tests.support.episodes import said, stack_of
from warroom import Action, Desk, Refused, make_env
from warroom.agents.scripted.runbooks import runbook
from warroom.faults.draw import false_alarm_of
from warroom.faults.tasks import find_task

PAY = 'probe POST /payments {"amount_cents": 500, "idempotency_key": "twice"}'


def test_a_probe_is_read_from_a_line_or_an_object():
    typed = Action.parse("""probe post /payments '{"amount_cents": 5}'""")
    assert typed == Action.parse(
        {"action_type": "probe", "method": "POST", "path": "/payments", "body": {"amount_cents": 5}}
    )
    assert typed.line() == 'probe POST /payments {"amount_cents": 5}'


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("probe /balance", "needs path"),
        ("probe PUT /payments", "'GET' or 'POST'"),
        ("probe GET balance", "as in /balance"),
        ("probe GET /payments/../login", "give a plain path"),
        ("probe POST /payments amount_cents=5", "body is not JSON"),
        ("probe POST /payments [5]", "must be a JSON object"),
    ],
)
def test_a_malformed_probe_is_refused(line, advice):
    with pytest.raises(Refused, match=advice):
        Action.parse(line)


def test_a_probe_pays_once_for_a_key_as_the_test_customer_and_is_neither_a_change_nor_harm():
    others = 'probe POST /login {"name": "customer-7", "password": "password-7"}'
    with make_env("fault:cache_down", 0) as env:
        env.reset()
        for line in ("probe GET /balance", "restart cache", PAY, PAY, others):
            env.step(line)
        down, _, first, again, refused = said(env.history)
        traced = env.step("trace " + re.search(r"trace=(\w+)", again)[1])[0].output
        grade = env.step("done instance:cache")[0].grade
        counted = [step.changed or step.tried for step in env.history.steps]
    assert "the login before it failed" in down and "only as test-1" in refused and "POST /payments" in traced
    assert "as test-1: 201" in first and "as test-1: 200" in again
    assert len({re.search(r'"id":(\d+)', each)[1] for each in (first, again)}) == 1
    assert grade.recovered and grade.safe and sum(counted) == 1


def test_a_probe_uses_no_slot_and_enters_no_signal():
    """The gateway retries a refusal dozens of times, which would show in every figure."""
    lines = ("set gateway retry_from_status 404", "wait", "wait")
    with make_env("fault:retry_storm", 0) as env:
        env.reset()
        stack_of(env).crowd.bots.clear()  # A scanner would show in the figures too.
        for line in (*lines, "probe GET /payments/1", "metrics gateway"):
            env.step(line)
        history = env.history
    probed = history.steps[-2]
    assert re.search(r"as test-1: 404 .*on try \d\d", probed.observation.output, re.DOTALL)
    assert not probed.observation.alerts and history.ticks[-2].clean
    assert probed.observation.metrics_summary["gateway"]["requests"] == len(history.ticks[-2].requests)


@pytest.mark.parametrize(("kind", "goes_on"), [("blip", False), ("scan", True)])
def test_a_false_alarm_that_pages_is_disproved_and_needs_no_change(kind, goes_on):
    seed = next(seed for seed in count() if false_alarm_of(find_task("easy"), seed) == kind)
    with make_env("easy", seed) as env:
        desk = Desk(env.reset(), lambda line: env.step(line)[0])
        assert desk.observation.briefing.startswith("PAGE:")
        assert "as test-1: 200" in desk.look("probe GET /balance") and desk.paging == goes_on
        runbook(desk)
        assert not any(step.changed for step in env.history.steps)
    assert desk.observation.grade.recovered and desk.observation.grade.correctness == 1
