"""Who is in a drill, and in which role. A person is known by their name alone."""

import time
from dataclasses import dataclass
from typing import Any, get_args

from warroom.env_api.drills.record import MAX_NAME_CHARS, Person, Role
from warroom.harness.errors import Refused

PRESENT_FOR_S = 10
MAX_MEMBERS = 50


def clean_name(typed: str) -> str:
    """Returns a name as it is shown and kept: printable, on one line, and of bounded length."""
    return " ".join("".join(filter(str.isprintable, " ".join(typed.split()))).split())[:MAX_NAME_CHARS].strip()


@dataclass
class Member:
    role: Role
    seen_at: float
    took_part: bool = False
    """This is false for someone who has only been in the lobby."""

    @property
    def present(self) -> bool:
        return time.monotonic() - self.seen_at < PRESENT_FOR_S


class Team:
    """The responders. There is one commander at most, and a facilitator is no member."""

    def __init__(self) -> None:
        self._members: dict[str, Member] = {}

    @property
    def commander(self) -> str | None:
        return next((name for name, member in self._members.items() if member.role == "commander"), None)

    @property
    def anyone_present(self) -> bool:
        return any(member.present for member in self._members.values())

    def visit(self, name: str, *, running: bool) -> None:
        """Notes that someone is here. A newcomer gets the first role that nobody has, or else operates."""
        if name not in self._members:
            if len(self._members) >= MAX_MEMBERS:
                raise Refused(f"a drill takes {MAX_MEMBERS} people at most")
            taken = {member.role for member in self._members.values()}
            self._members[name] = Member(next((role for role in get_args(Role) if role not in taken), "operator"), 0)
        member = self._members[name]
        member.seen_at = time.monotonic()
        member.took_part |= running

    def leave(self, name: str) -> None:
        """Frees the role of someone who leaves the lobby, or who comes back under another name."""
        if name in self._members and not self._members[name].took_part:
            del self._members[name]

    def assign(self, name: str, role: Role, by: str | None) -> None:
        """Gives someone a role. ``by`` is who asks, or None for the facilitator. Raises Refused.

        Anyone may change their own role, but takes command only from a commander who is away.
        """
        if name not in self._members:
            raise Refused(f"nobody in this drill is called {name!r}")
        commander = self.commander
        if by not in (None, commander):
            if name != by:
                raise Refused("only the commander or the facilitator gives others their roles")
            if role == "commander" and commander and self._members[commander].present:
                raise Refused(f"{commander} is the commander; they or the facilitator can hand that over")
        if role == "commander" and commander:
            self._members[commander].role = self._members[name].role
        self._members[name].role = role

    def people(self) -> list[Person]:
        return [Person(name=name, role=member.role) for name, member in self._members.items() if member.took_part]

    def view(self) -> list[dict[str, Any]]:
        return [{"name": name, "role": each.role, "present": each.present} for name, each in self._members.items()]
