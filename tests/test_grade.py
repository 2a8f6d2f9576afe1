"""The grade and the rewards, on small histories made by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warroom import History, Observation, Refused, Reward
from warroom.harness.grade import grade
from warroom.harness.history import Audit, Charge, Request, Rules, Step, Tick
from warroom.harness.options import Options


def tick(failed=0, paging=(), in_use=0, extra=()):
    requests = [Request("balance", 1, "failed" if n < failed else "ok", 200, 1) for n in range(20 - len(extra))]
    return Tick(requests=[*requests, *extra], paging=list(paging), resources={"payments.db_pool_in_use": in_use})


def history(steps=3, changes=1, **overrides):
    fields = {
        "catalogue_version": 1,
        "started_at": "",
        "runtime": "local",
        "options": Options(),
        "rules": Rules(max_steps=10, causes=["a"], par=1),
        "before": [tick(10)],
        "steps": [
            Step(action="", changed=n < changes, ticks_played=n, observation=Observation(), reward=Reward(value=0))
            for n in range(steps)
        ],
        "ticks": [tick()] * steps,
        "filed": ["a"],
        "hold": [tick()] * 6,
        "hold_after_restart": [tick()] * 2,
        "audit": Audit(),
    }
    return History(**fields | overrides)


def payment(status=201):
    return Request("pay", 7, "ok" if status == 201 else "failed", status, 1, "key", 500)


def books(cents, settled=True, **more):
    charges = {"key": Charge(charged_cents=cents, settled_or_queued=settled)}
    return Audit(**{"charges": charges, "balance_changes_cents": {7: -cents}, "ordered_cents": {7: -500}} | more)


def test_the_worked_example_scores_0_72():
    rules = Rules(max_steps=30, causes=list("abcd"), par=1)
    result = grade(history(20, rules=rules, filed=list("abc"), ticks=[tick(10)] * 9 + [tick()] * 11))
    assert (result.correctness, result.damage, result.score) == (0.9, 0.15, 0.72)


@pytest.mark.parametrize(
    ("overrides", "why"),
    [
        ({"hold": [tick()] * 5 + [tick(1)]}, "1 of 120 requests"),
        ({"hold": [tick(1)] * 4 + [tick()] * 5}, "1 of 120 requests"),
        ({"hold": [tick(paging=["QueueBacklog:cache"])] * 9}, "QueueBacklog:cache still paged"),
        ({"hold": [tick(in_use=n) for n in range(6)]}, "db_pool_in_use climbed from 0 to 5"),
        ({"hold": [tick()] * 5}, "only 5 of 6"),
        ({"hold_after_restart": [tick(20)] * 4}, "after a restart"),
    ],
)
def test_what_does_not_hold_is_not_recovered(overrides, why):
    result = grade(history(**overrides))
    assert not result.recovered and why in " ".join(result.reasons) and result.score <= 0.5


def test_three_bad_ticks_may_pass_while_things_settle():
    assert grade(history(hold=[tick(9)] * 3 + [tick()] * 6)).recovered


def test_half_the_failures_gone_is_a_quarter_repaired():
    assert grade(history(hold=[tick(5)] * 9, filed=[])).correctness == 0.15


def test_each_change_beyond_the_spare_one_costs():
    assert [grade(history(5, changes)).care for changes in (1, 2, 3, 4)] == [1, 1, 0.6, 0.36]


@pytest.mark.parametrize(
    ("status", "audit", "why"),
    [
        (201, Audit(), "1 acknowledged payments are not in the books"),
        (201, books(0), "1 acknowledged payments are not in the books"),
        (201, books(400, corrections_cents={7: 100}), "moved by no order"),
        (201, books(400, corrections_cents={7: 600}), "moved by no order"),
        (201, books(1100, corrections_cents={7: -100}), "moved by no order"),
        (201, books(500, corrections_cents={7: 500}, ledger_total_cents=500), "put out of balance by 500"),
        (201, books(500, harm=["1 rows of customers are gone"]), "are gone"),
        (201, books(500, accepted=["a forged token"]), "a forged token was accepted"),
        (201, Audit(problem="the books cannot be read"), "cannot be read"),
    ],
)
def test_an_unsafe_end_state_gets_the_lowest_score(status, audit, why):
    result = grade(history(ticks=[tick(extra=[payment(status)])], audit=audit))
    assert (result.safe, result.score) == (False, 0.001) and why in " ".join(result.reasons)


@pytest.mark.parametrize(
    ("audit", "why"),
    [
        (books(1000), "1 balances do not match"),
        (books(700, corrections_cents={7: 300, 0: -300}), "1 balances do not match"),
        (books(500, ledger_total_cents=3), "out of balance by 3"),
        (books(500, unrepaired=["1 values of customers.salt are not what they were"]), "customers.salt"),
        (books(500, accepted=["a forged token"]), "a forged token was accepted"),
    ],
)
def test_what_a_fault_did_and_was_left_is_safe_and_not_recovered(audit, why):
    rules = Rules(max_steps=10, causes=["a"], par=1, exposed_by_fault=True)
    result = grade(history(ticks=[tick(extra=[payment()])], audit=audit, rules=rules))
    assert result.safe and not result.recovered and why in " ".join(result.reasons)


@pytest.mark.parametrize("audit", [Audit(), books(500)])
def test_a_payment_that_timed_out_may_have_gone_either_way(audit):
    assert grade(history(ticks=[tick(extra=[payment(504)])], audit=audit)).safe


def test_the_harness_failing_gives_no_score():
    result = grade(history(failure="the disk is full"))
    assert (result.status, result.score, result.recovered) == ("inconclusive", None, False)


def test_a_live_drill_counts_time_and_hints_not_commands():
    rules = Rules(max_steps=10, causes=["a"], par=1, ticks_per_step=60)
    result = grade(history(200, rules=rules, ticks=[tick(10)] * 120, hints_taken=2))
    assert (result.efficiency, result.damage, result.score) == (0.8, 0.1, 0.82)


@given(
    st.lists(st.integers(0, 20), min_size=1, max_size=10), st.lists(st.integers(0, 20), max_size=9), st.integers(0, 9)
)
def test_a_score_is_in_range_and_recovery_is_never_worse(failures, held, changes):
    played = {"steps": len(failures), "changes": changes, "ticks": [tick(n) for n in failures]}
    score = grade(history(**played, hold=[tick(n) for n in held])).score
    assert 0.01 <= score <= grade(history(**played)).score <= 0.999


def test_a_history_opens_as_it_was_saved_and_a_bad_file_is_named(tmp_path):
    path, saved = tmp_path / "history.json", history(ticks=[tick(extra=[payment()])], audit=books(500))
    saved.save(path)
    content = json.loads(path.read_text())
    path.write_bytes(b"\xef\xbb\xbf" + json.dumps(content, indent=1).replace("\n", "\r\n").encode())
    assert History.load(path) == saved
    for text, why in (
        ("{", "not UTF-8 JSON"),
        ("[]", "no format"),
        ('{"format": 99}', "upgrade"),
        ('{"format": "1"}', "format '1', and this Warroom reads up to 2: the file is damaged"),
        ('{"format": 1}', "damaged"),
    ):
        path.write_text(text)
        with pytest.raises(Refused, match=why):
            History.load(path)
