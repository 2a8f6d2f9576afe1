"""Estimates with 95% intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist, fmean, stdev

Z = NormalDist().inv_cdf(0.975)
T_FOR_FEW = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571}
"""This table holds Student's t for the degrees of freedom at which the series is off by more than 0.1%."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def student_t(freedom: int) -> float:
    """Returns the 97.5% point of Student's t distribution, by the Cornish-Fisher series."""
    terms = (
        Z,
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    )
    return T_FOR_FEW.get(freedom) or sum(term / freedom**power for power, term in enumerate(terms))


def mean(values: Sequence[float], lowest: float = 0, highest: float = 1) -> Estimate:
    """Returns the mean with Student's interval, cut to the values' range. A single value gets the whole range."""
    centre = fmean(values)
    margin = student_t(len(values) - 1) * stdev(values) / sqrt(len(values)) if len(values) > 1 else highest - lowest
    return Estimate(centre, max(lowest, centre - margin), min(highest, centre + margin))


def share(hits: float, total: int) -> Estimate:
    """Returns the proportion with Wilson's interval, which still has a width at 0% and 100%."""
    centre = (hits + Z**2 / 2) / (total + Z**2)
    margin = Z * sqrt(hits * (total - hits) / total + Z**2 / 4) / (total + Z**2)
    return Estimate(hits / total, max(0, centre - margin), min(1, centre + margin))
