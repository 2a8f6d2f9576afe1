"""Decides when a step may be charged the last tick again, in place of a new one whose customers would fare the same."""

from collections.abc import Mapping

from warroom.harness.records.history import Tick


class Repeats:
    """The rule is the same for every step that changes nothing, so no choice among those can alter the damage.

    It reads only what the responder can see, so a repeat tells nothing of the wrong answers that the grader counts.
    """

    def __init__(self, allowed_rise: Mapping[str, float]) -> None:
        self._allowed_rise = allowed_rise
        self._last: Tick | None = None
        self._steady = False

    def note_played(self, tick: Tick) -> None:
        self._steady = self._last is not None and self._alike(self._last, tick)
        self._last = tick

    def note_change(self) -> None:
        self._last, self._steady = None, False

    def take(self) -> Tick | None:
        """Returns the last tick once, if it paged and was just like the one before it."""
        steady, self._steady = self._steady, False
        return self._last.model_copy(update={"repeated": True}) if steady and self._last else None

    def _alike(self, earlier: Tick, later: Tick) -> bool:
        if not later.paging or later.paging != earlier.paging or later.resources.keys() != earlier.resources.keys():
            return False
        if sorted(each.status for each in earlier.requests) != sorted(each.status for each in later.requests):
            return False
        return all(
            abs(level - earlier.resources[name]) <= self._allowed_rise.get(name.partition(".")[2], 0)
            for name, level in later.resources.items()
        )
