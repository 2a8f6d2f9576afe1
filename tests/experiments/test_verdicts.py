"""A fault's slowness is told from a busy machine's."""

import pytest

from warroom.agents.experiments import slowness, verdicts
from warroom.harness.targets.compose.workload import Sample


def tries(*latencies_ms):
    """Returns tries of one journey, one after another."""
    return [Sample("browse", sum(latencies_ms[:n]) / 1000, each, "ok") for n, each in enumerate(latencies_ms)]


QUIET, BUSY, SLOWED = tries(20, 25, 22), tries(150, 660, 300), tries(480, 500, 520)


@pytest.mark.parametrize(
    ("under_fault", "afterwards", "verdict", "is_doubtful"),
    [
        pytest.param(tries(*[20] * 50, 400), QUIET, "tolerated", False, id="one hiccup among many tries"),
        pytest.param(tries(480, 370, 90), BUSY, "tolerated", False, id="a busy machine, with one fast try"),
        pytest.param(tries(*[500] * 7), SLOWED, "tolerated", True, id="as slow with the fault gone"),
        pytest.param(tries(*[320] * 10), QUIET, "degraded", False, id="a delay"),
        pytest.param(tries(400, 900, 500, 700, 650), BUSY, "degraded", True, id="a delay on a busy machine"),
        pytest.param(tries(*[20, 900] * 5), QUIET, "degraded", False, id="a delay of half of the requests"),
        pytest.param(tries(2000, 20, 20), QUIET, "degraded", True, id="one wait, which must show again"),
        pytest.param(tries(30_000), QUIET, "degraded", False, id="one long try, as of a test command"),
        pytest.param(tries(*[320] * 10), [], "degraded", False, id="a delay, and no recovery"),
    ],
)
def test_slowness_is_blamed_on_the_fault_only_beyond_the_noise(under_fault, afterwards, verdict, is_doubtful):
    slowed = slowness.judge(under_fault, QUIET, afterwards)
    assert (verdicts.during(under_fault, slowed)[0], slowed.is_doubtful) == (verdict, is_doubtful)


def test_a_delay_shows_although_the_steady_state_was_measured_on_a_busy_machine():
    assert slowness.judge(tries(*[320] * 10), SLOWED, QUIET).symptom.startswith("browse took 320 ms, against 20 ms")


def test_a_fault_stays_until_a_try_is_fast_or_enough_were_slow():
    assert slowness.needs_more_tries(tries(700, 500), QUIET)
    assert not slowness.needs_more_tries(tries(700, 500, 90), QUIET)
    assert not slowness.needs_more_tries(tries(*[700] * 5), QUIET)


@pytest.mark.parametrize(("outcomes", "verdict"), [(("ok", "failed"), "failed"), (("failed", "hung"), "hung")])
def test_the_worst_outcome_is_the_verdict(outcomes, verdict):
    samples = [Sample("browse", 0, 900, outcome) for outcome in outcomes]
    assert verdicts.during(samples, slowness.Slowness("browse was slow"))[0] == verdict
