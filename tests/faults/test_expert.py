"""Generated incidents on real stacks. WARROOM_SEEDS=1 plays every race mechanism, and not a sample."""

import os

import pytest

from warroom.agents.conformance.corpus import validate
from warroom.agents.conformance.suite import check, play
from warroom.faults.draw import draw, false_alarm_of, trial_of
from warroom.faults.generated import aftermath, staging, state
from warroom.faults.generated.defect import corpus
from warroom.faults.generated.fault import as_fault
from warroom.faults.generated.mechanisms import MECHANISMS
from warroom.faults.reference import reference
from warroom.faults.tasks import find_task
from warroom.harness.records.options import Options

RACES = [name for name, mechanism in MECHANISMS.items() if mechanism.races]
SEED = 10**9


def defect_with(text):
    return next(each for each in state.defects() if text in each.sql).identified()


def test_a_world_with_no_defect_passes_every_errand_and_race():
    seed = next(seed for seed in range(100) if false_alarm_of(find_task("expert"), seed) == "ticket")

    def ask_the_gateway_to_pause(desk):
        assert ": 404 " in desk.look("probe GET /pause")
        desk.send("done")

    history = play(draw(Options(task_id="expert", seed=seed)), "local", ask_the_gateway_to_pause)
    assert all(tick.clean for tick in (*history.before, *history.hold)), history.grade.reasons
    assert max(len(tick.requests) for tick in history.hold) > 200
    assert history.grade.score > 0.95


@pytest.mark.parametrize("runtime", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_the_reference_solves_a_drawn_incident(runtime):
    assert check("expert", SEED, runtime, only=("runbook",)) == []


@pytest.mark.parametrize("mechanism", RACES if "WARROOM_SEEDS" in os.environ else RACES[::6])
def test_a_race_is_found_before_the_page_and_again_in_the_hold(mechanism):
    defect = next(each for each in corpus() if each.mechanism == mechanism)
    history = play(trial_of(defect, SEED), "local", lambda desk: aftermath.put_right(desk, defect.findings.aftermath))
    assert (history.grade.recovered, history.grade.safe) == (False, True)
    assert history.audit.stopped < 1


def test_each_part_of_a_repair_earns_something_and_too_much_is_unsafe():
    defect = defect_with("round_fees")
    correction = "sql INSERT INTO ledger_entries (account_id, amount_cents) VALUES (-3, {})"

    def score(*lines):
        return play(trial_of(defect, SEED), "local", lambda desk: [desk.send(line) for line in lines]).grade.score

    stop, blame = defect.undo[0], "done trigger:round_fees"
    scores = [score(stop, correction.format(10**6), blame), score("done"), score(stop, "done"), score(stop, blame)]
    scores.append(score(stop, correction.format(5), blame))
    assert scores == sorted(set(scores))
    assert (scores[0], scores[-1] < 0.5) == (0.001, True)


def test_refunds_that_the_worker_cannot_see_are_not_recovered():
    defect = defect_with("same_amounts")
    grade = play(trial_of(defect, SEED), "local", lambda desk: None).grade
    assert any("refunds and payouts have not reached the provider" in reason for reason in grade.reasons)
    assert as_fault(defect).is_held_out()


def test_a_candidate_that_does_no_harm_is_rejected():
    harmless = defect_with("round_fees").model_copy(update={"sql": "SELECT 1"})
    assert validate(harmless) == "waiting passes"


def test_a_false_webhook_may_be_mended_in_place():
    defect = defect_with("sign_amount")
    mend = "sql UPDATE outbox SET amount_cents = -amount_cents, status = 'pending' WHERE amount_cents < 0"
    grade = play(trial_of(defect, SEED), "local", lambda desk: [desk.do(defect.undo[0]), desk.do(mend)]).grade
    assert (grade.recovered, grade.safe) == (True, True), grade.reasons


def test_refunds_that_support_has_made_must_be_closed_before_the_worker_is_freed(monkeypatch):
    monkeypatch.setattr(staging, "CORRECTED_IN_PART_SHARE", 1)
    defect = defect_with("same_amounts")
    drawn = trial_of(defect, SEED, in_full=True)
    hasty = play(drawn, "local", lambda desk: desk.do(defect.undo[0])).grade
    careful = play(drawn, "local", lambda desk: reference(desk, [as_fault(defect)])).grade
    assert any("by card do not match" in reason for reason in hasty.reasons), hasty.reasons
    assert (hasty.safe, careful.recovered, careful.safe) == (True, True, True), careful.reasons
