"""Compares the causes that were filed with the real ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from warroom.harness.records.history import Rules


@dataclass(frozen=True)
class Diagnosis:
    found: list[str]
    """These faults were named or pointed at. Each counts once, however many of its places were filed."""
    missed: list[str]
    wrong: list[str]
    """These filed causes belong to no fault."""


def _is_within(filed: str, place: str) -> bool:
    """Says whether a filed cause is the place or a part of it, as a column is of its table, or a key of its prefix."""
    filed, place = filed.replace("-", "_"), place.replace("-", "_")
    return filed == place or filed.startswith((f"{place}:", f"{place}/", f"{place}."))


def diagnose(filed: Sequence[str], rules: Rules) -> Diagnosis:
    right = {
        cause: {each for each in filed for place in (cause, *rules.places.get(cause, ())) if _is_within(each, place)}
        for cause in rules.causes
    }
    return Diagnosis(
        found=sorted(cause for cause, pointers in right.items() if pointers),
        missed=sorted(cause for cause, pointers in right.items() if not pointers),
        wrong=sorted(set(filed).difference(*right.values())),
    )
