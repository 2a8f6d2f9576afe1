"""The curriculum: harder draws as the rolling score rises, and more of the families that go badly."""

from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import fmean

from warroom.faults.fault import Fault
from warroom.harness.records.history import Level
from warroom.harness.records.options import TOP_LEVEL

WINDOW = 8
PROMOTE_AT, DEMOTE_AT = 0.65, 0.3


class Curriculum:
    def __init__(self) -> None:
        self._number = 0
        self._scores: deque[float] = deque(maxlen=WINDOW)
        self._by_family: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))

    @property
    def level(self) -> Level:
        """Returns the current level. A family that is not listed weighs 1, as does one with a mean score of 0.5."""
        weights = {family: round(0.25 + 1.5 * (1 - fmean(scores)), 2) for family, scores in self._by_family.items()}
        return Level(number=self._number, family_weights=weights)

    def record(self, faults: Sequence[Fault | type[Fault]], score: float) -> None:
        for fault in faults:
            self._by_family[str(fault.family)].append(score)
        self._scores.append(score)
        if len(self._scores) == WINDOW:
            mean = fmean(self._scores)
            if mean >= PROMOTE_AT and self._number < TOP_LEVEL:
                self._number += 1
                self._scores.clear()
            elif mean < DEMOTE_AT and self._number > 0:
                self._number -= 1
                self._scores.clear()
