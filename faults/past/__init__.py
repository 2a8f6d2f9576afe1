"""The releases that went out before an incident. Each has a real diff, and its code really runs."""

from warroom.faults.past.history import give_versions, write

__all__ = ["give_versions", "write"]
