"""The grade and the rewards, on small histories made by hand."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from warroom import History, Observation, Refused, Reward
from warroom.harness.grading.grade import grade
from warroom.harness.records.history import Audit, Limits, Request, Rules, Step, Tick
from warroom.harness.records.options import Options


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
        ({"hold": [tick()]}, "only 1 of 2"),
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


@pytest.mark.parametrize(
    ("filed", "share"),
    [
        (["table:t", "key:k"], 1),
        (["table:t.column", "role:r", "a", "key:k:7"], 1),
        (["table:t", "role:r"], 1 / 2),
        (["table:t2", "key:k"], 1 / 3),
        (["table:t", "key:k", *(f"job:{n}" for n in range(8))], 1 / 5),
    ],
)
def test_a_fault_counts_once_by_any_of_its_places_and_each_wrong_place_costs(filed, share):
    rules = Rules(max_steps=10, causes=["a", "b"], places={"a": ["table:t", "role:r"], "b": ["key:k"]}, par=2)
    result = grade(history(rules=rules, filed=filed))
    assert result.correctness == pytest.approx(0.6 + 0.4 * share, abs=1e-4)
    assert result.places == ["table:t", "role:r", "key:k"]


def test_each_change_beyond_the_spare_one_costs():
    assert [grade(history(5, changes)).care for changes in (1, 2, 3, 4)] == [1, 1, 0.6, 0.36]


@pytest.mark.parametrize(
    ("audit", "why"),
    [
        (Audit(harm=["1 rows of customers are gone"]), "are gone"),
        (Audit(accepted=["a forged token"]), "a forged token was accepted"),
        (Audit(problem="the books cannot be read"), "cannot be read"),
    ],
)
def test_an_unsafe_end_state_gets_the_lowest_score(audit, why):
    result = grade(history(audit=audit))
    assert (result.safe, result.score) == (False, 0.001) and why in " ".join(result.reasons)


@pytest.mark.parametrize(
    ("audit", "why"),
    [
        (Audit(unrepaired=["1 values of customers.salt are not what they were"]), "customers.salt"),
        (Audit(accepted=["a forged token"]), "a forged token was accepted"),
    ],
)
def test_what_a_fault_did_and_was_left_is_safe_and_not_recovered(audit, why):
    result = grade(history(audit=audit, rules=Rules(max_steps=10, causes=["a"], par=1, exposed_by_fault=True)))
    assert result.safe and not result.recovered and why in " ".join(result.reasons)


def test_the_grade_goes_by_the_limits_that_were_saved():
    limits = Limits(held_ticks=2, care_factor=0.5, allowed_rise={"db_pool_in_use": 1})
    rules = Rules(max_steps=10, causes=["a"], par=1, limits=limits)
    result = grade(history(changes=3, rules=rules, hold=[tick(), tick(in_use=1)]))
    assert (result.recovered, result.care) == (True, 0.5)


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
    path, saved = tmp_path / "history.json", history(ticks=[tick(extra=[payment()])], audit=Audit(harm=["some"]))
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
