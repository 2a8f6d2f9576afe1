"""Every defect that could be in the corpus, before any has been tried."""

from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from warroom.faults.generated import ended, state
from warroom.faults.generated.changes import Change, flawed_rewrites, rewrites
from warroom.faults.generated.defect import Defect
from warroom.faults.generated.mutations import mutants
from warroom.harness.targets.shop.layout import APPS


def _in_code(mechanism: str, change: Change, meant: str = "") -> Defect:
    module = PurePath(change.file).stem.replace("app", change.service)
    return Defect(mechanism=mechanism, service=change.service, module=module, change=change, meant=meant)


def _slips_in(rewrite: Change) -> Iterator[Defect]:
    lines = range(rewrite.start, rewrite.start + len(rewrite.after.splitlines()))
    today = rewrite.put(rewrite.before)
    for mechanism, source in mutants(rewrite.put(rewrite.after), lines):
        change = Change.between(rewrite.service, rewrite.file, today, source)
        if len(change.hunks) == 1:
            yield _in_code(mechanism, change, rewrite.after)


def candidates() -> list[Defect]:
    """Returns them with the mechanisms taking turns, so that a build which is cut short has some of each."""
    found = state.defects() + ended.defects()
    found += [_in_code(mechanism, change) for service in APPS for change, mechanism in flawed_rewrites(service)]
    written, turns = [each.identified() for each in found], Counter[str]()
    mutated = [each.identified() for service in APPS for rewrite in rewrites(service) for each in _slips_in(rewrite)]

    def turn(defect: Defect) -> int:
        turns[defect.mechanism] += 1
        return turns[defect.mechanism]

    return written + sorted(sorted(mutated, key=lambda each: each.id), key=turn)
