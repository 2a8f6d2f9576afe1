"""Judges the samples of an experiment. Nothing here touches a copy."""

import math
from statistics import median

from warroom.agents.experiments.findings import During, Figures
from warroom.agents.experiments.plan import Hypothesis
from warroom.agents.experiments.slowness import Slowness
from warroom.harness.targets.compose.workload import Sample


def figures(samples: list[Sample]) -> Figures:
    latencies = sorted(sample.latency_ms for sample in samples)
    return Figures(
        journeys=len(samples),
        success_rate=sum(sample.outcome == "ok" for sample in samples) / len(samples),
        median_ms=round(median(latencies), 1),
        p95_ms=round(latencies[math.ceil(0.95 * len(latencies)) - 1], 1),
    )


def during(samples: list[Sample], slowness: Slowness) -> tuple[During, str]:
    """Returns the worst that happened to the journeys, and an example of it."""
    for outcome in ("hung", "failed"):
        if worst := [sample for sample in samples if sample.outcome == outcome]:
            return outcome, worst[0].detail
    return "degraded" if slowness.symptom else "tolerated", slowness.symptom


def deviations(hypothesis: Hypothesis, measured: Figures, recovery_s: float | None) -> list[str]:
    found = []
    if hypothesis.success_rate is not None and measured.success_rate < hypothesis.success_rate:
        found.append(f"the success rate was {measured.success_rate:.1%}, under {hypothesis.success_rate:.1%}")
    if hypothesis.p95_ms is not None and measured.p95_ms > hypothesis.p95_ms:
        found.append(f"the 95th percentile was {measured.p95_ms:.0f} ms, over {hypothesis.p95_ms:g} ms")
    if hypothesis.recovery_s is not None and (recovery_s is None or recovery_s > hypothesis.recovery_s):
        took = "never came" if recovery_s is None else f"took {recovery_s:.1f} s"
        found.append(f"recovery {took}, against {hypothesis.recovery_s:g} s allowed")
    return found
