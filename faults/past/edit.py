"""An edit says what some of today's code was before a release."""

from typing import NamedTuple


class Edit(NamedTuple):
    """Each is one hunk that needs no other, so the code runs with any choice of edits undone."""

    today: str
    """This text stands once in the service's modules."""
    earlier: str
