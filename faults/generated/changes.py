"""A change to a service's source: one hunk, which any release may carry and which needs no other."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

from warroom.faults.past.edit import Edit
from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.hunks import Hunk, are_apart, hunks_between
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.common.release import shipped_files


def _shared_lines(old: list[str], new: list[str]) -> int:
    """Counts the lines with which both begin."""
    differing = (number for number, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))


@dataclass(frozen=True)
class Change:
    service: ServiceName
    file: str
    start: int
    end: int
    """The change takes the place of today's lines from ``start``, counted from 0, up to this one."""
    before: str
    after: str

    @classmethod
    def between(cls, service: ServiceName, file: str, before: str, after: str) -> "Change":
        """Returns the change between two whole texts of a file, one of which is today's."""
        old, new = before.splitlines(True), after.splitlines(True)
        head = _shared_lines(old, new)
        tail = _shared_lines(old[head:][::-1], new[head:][::-1])
        end = len(shipped_files(service)[file].splitlines()) - tail
        return cls(service, file, head, end, "".join(old[head : len(old) - tail]), "".join(new[head : len(new) - tail]))

    def put(self, text: str, source: str | None = None) -> str:
        """Returns the file, by default today's, with this text in the change's place."""
        lines = (source or shipped_files(self.service)[self.file]).splitlines(True)
        return "".join((*lines[: self.start], text, *lines[self.end :]))

    @cached_property
    def hunks(self) -> list[Hunk]:
        return list(hunks_between({self.file: self.put(self.before)}, {self.file: self.put(self.after)}))

    @property
    def size(self) -> int:
        """Returns how many lines it adds and removes."""
        return sum(line[0] != " " for hunk in self.hunks for line in hunk.shown.splitlines())

    @cached_property
    def function(self) -> str:
        """Returns the name of the function in which it begins."""
        lines = shipped_files(self.service)[self.file].splitlines()[: self.start + 1]
        return str(["", *re.findall(r"def (\w+)", "\n".join(lines))][-1])

    def bypasses(self, other: "Change") -> bool:
        """Says whether it does away with a call of the function that the other is in, which might then do nothing."""
        call = rf"\b{other.function}\("
        is_called = bool(other.function) and self.service is other.service
        return is_called and len(re.findall(call, self.after)) < len(re.findall(call, self.before))

    def is_clear_of(self, other: "Change", *, same_release: bool) -> bool:
        """Says whether the two are hunks of their own, each of which can be reverted whatever becomes of the other."""
        if (self.service, self.file) != (other.service, other.file):
            return True
        return are_apart(range(self.start, self.end), range(other.start, other.end), same_release=same_release)


def leading_to_today(service: ServiceName, edit: Edit) -> Change:
    file, today = next((name, text) for name, text in shipped_files(service).items() if edit.today in text)
    return Change.between(service, file, today.replace(*edit), today)


def _read(service: ServiceName) -> Iterator[tuple[Change, str]]:
    """Reads a service's file of rewrites. Each has the heading ``### FILE :: FIRST :: LAST``, and perhaps a mechanism.

    Its text takes the place of the lines from the first that holds FIRST to the next that holds LAST.
    """
    for section in files(__package__).joinpath(f"rewrites/{service}.txt").read_text().split("### ")[1:]:
        heading, text = section.split("\n", 1)
        file, first, last, *mechanism = heading.split(" :: ")
        today = shipped_files(service)[file]
        lines = today.splitlines(True)
        try:
            start = next(number for number, line in enumerate(lines) if first in line)
            end = next(number + 1 for number, line in enumerate(lines) if number >= start and last in line)
        except StopIteration:
            raise HarnessError(f"the source of {service} no longer has the lines of the rewrite {heading}") from None
        yield Change.between(service, file, today, "".join((*lines[:start], text, *lines[end:]))), "".join(mechanism)


@cache
def rewrites(service: ServiceName) -> list[Change]:
    """Returns the rewrites after which customers are served just as well."""
    return [change for change, mechanism in _read(service) if not mechanism]


def flawed_rewrites(service: ServiceName) -> list[tuple[Change, str]]:
    """Returns the rewrites that were written with a flaw that no mutation would give, each with its mechanism."""
    return [(change, mechanism) for change, mechanism in _read(service) if mechanism]
