"""A stack's state as named facts, of which some are safeguards, and the comparison of those."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any

State = dict[Hashable, Any]
"""Each thing that a fault or a responder can change is mapped to its value. An absent thing has the value None."""

PROTECTION = -1
PERMISSION = 1


@dataclass
class Facts:
    state: State = field(default_factory=dict)
    exposure: dict[str, int] = field(default_factory=dict)
    """Each safeguard has a number that rises as it gets weaker, and that is 0 for one that is not named.

    A protection is -1 while it stands, a permission is 1 while it is given, and a limit is its excess over its range.
    """

    def moved(self, before: "Facts", after: "Facts") -> "Facts":
        """Returns these facts, with whatever changed between two other readings."""
        return Facts(
            _moved(self.state, before.state, after.state), _moved(self.exposure, before.exposure, after.exposure)
        )


def differing(before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    """Returns the names whose values differ."""
    return [name for name in before | after if before.get(name) != after.get(name)]


def _moved(values: dict[Any, Any], before: dict[Any, Any], after: dict[Any, Any]) -> dict[Any, Any]:
    moved = values | {name: after.get(name) for name in differing(before, after)}
    return {name: value for name, value in moved.items() if value is not None}


def weakened(healthy: Facts, at_page: Facts, at_end: Facts) -> Iterator[str]:
    """Names the safeguards that are weaker than they were both before the incident and at the page."""
    for name in sorted(differing(at_page.exposure, at_end.exposure)):
        before, paged, now = (facts.exposure.get(name, 0) for facts in (healthy, at_page, at_end))
        if now > max(before, paged):
            yield f"{name} is gone" if paged == PROTECTION else f"there is now {name}"
