"""Tells a journey that a fault has slowed from one that a busy machine has.

A busy machine only ever adds time, and unevenly. So the fastest tries say most: a fault that slows every try shows in
the fastest too, whereas one fast try shows that it does not.
"""

from dataclasses import dataclass
from statistics import median

from warroom.harness.targets.compose.workload import Sample

SLOW_FACTOR, SLOW_MARGIN_MS = 1.25, 200
ENOUGH_TRIES, ENOUGH_S, AMPLE_S = 5, 3, 10


@dataclass(frozen=True)
class Slowness:
    symptom: str = ""
    """This is empty if no journey was slowed."""
    is_doubtful: bool = False
    """The machine could be why it looks so, and another try of the experiment would tell more."""


def judge(under_fault: list[Sample], steady: list[Sample], afterwards: list[Sample]) -> Slowness:
    """Returns the surest slowness of any journey. ``afterwards`` is empty if the application did not recover."""
    found = [
        _of_journey(tries, _named(name, steady), _named(name, afterwards or steady))
        for name, tries in _by_journey(under_fault).items()
    ]
    slowed = [each for each in found if each.symptom]
    if slowed:
        return min(slowed, key=lambda each: each.is_doubtful)
    return Slowness(is_doubtful=any(each.is_doubtful for each in found))


def needs_more_tries(under_fault: list[Sample], steady: list[Sample]) -> bool:
    """Says whether a journey has been slow every time so far, but too briefly to rule out the machine."""
    return any(
        _fastest_ms(tries) > _limit_ms(_fastest_ms(_named(name, steady))) and not _are_enough(tries)
        for name, tries in _by_journey(under_fault).items()
    )


def _of_journey(tries: list[Sample], steady: list[Sample], afterwards: list[Sample]) -> Slowness:
    usual_ms, lately_ms = _fastest_ms(steady + afterwards), _fastest_ms(afterwards)
    noise_ms = max(each.latency_ms for each in afterwards)
    beyond_noise = [each for each in tries if each.latency_ms > _limit_ms(noise_ms)]
    if _fastest_ms(tries) > _limit_ms(usual_ms):
        if lately_ms > _limit_ms(usual_ms) and _fastest_ms(tries) <= _limit_ms(lately_ms):
            return Slowness(is_doubtful=True)  # It is as slow with the fault gone.
        slow = tries
    elif _total_ms(beyond_noise) > _total_ms(tries) / 2:  # One try that waits out a fault would be lost in a count.
        slow = beyond_noise
    else:
        return Slowness()
    took_ms = median(each.latency_ms for each in slow)
    symptom = f"{tries[0].journey} took {took_ms:.0f} ms, against {usual_ms:.0f} ms at best with no fault"
    return Slowness(symptom, is_doubtful=not _are_enough(beyond_noise))


def _are_enough(slow: list[Sample]) -> bool:
    """Says whether these tries went on for longer than a machine's hiccup does."""
    if not slow:
        return False
    span_s = max(each.ended_s for each in slow) - min(each.started_s for each in slow)
    return span_s >= (ENOUGH_S if len(slow) >= ENOUGH_TRIES else AMPLE_S)


def _limit_ms(usual_ms: float) -> float:
    return SLOW_FACTOR * usual_ms + SLOW_MARGIN_MS


def _fastest_ms(samples: list[Sample]) -> float:
    return min(each.latency_ms for each in samples)


def _total_ms(samples: list[Sample]) -> float:
    return sum(each.latency_ms for each in samples)


def _named(journey: str, samples: list[Sample]) -> list[Sample]:
    return [each for each in samples if each.journey == journey]


def _by_journey(samples: list[Sample]) -> dict[str, list[Sample]]:
    return {name: _named(name, samples) for name in dict.fromkeys(each.journey for each in samples)}
