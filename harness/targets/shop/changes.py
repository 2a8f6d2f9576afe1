"""The change log: the deploys, config changes and jobs that an engineer would check first."""

import difflib
import re
from dataclasses import dataclass
from random import Random
from typing import Literal


@dataclass
class Change:
    at_s: int
    kind: Literal["deploy", "config", "operation"]
    service: str
    summary: str
    version: str = ""
    by_responder: bool = False
    keys: tuple[str, ...] = ()
    """A config change touched these settings."""

    @property
    def places(self) -> list[str]:
        """Returns the places by which a diagnosis would blame this change."""
        if self.version:
            return [f"release:{self.service}@{self.version}"]
        return [f"config:{self.service}/{key}" for key in self.keys]


def diff(old: str, new: str, path: str, context: int = 2) -> str:
    return "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), path, path, n=context))


def changed_lines(old: str, new: str) -> str:
    """Returns a config change on one line, without its secrets."""
    lines = [f"{line[0]}{line[1:].strip()}" for line in diff(old, new, "", 0).splitlines()[2:] if line[0] in "+-"]
    shown = re.sub(r'((?:password|secret) = )"[^"]*"', r'\1"..."', "  ".join(lines))
    return re.sub(r" >\S+", " >...", shown)  # This is a password in a Redis ACL.


def changed_keys(old: str, new: str) -> tuple[str, ...]:
    """Returns the setting or directive that begins each changed line of a config file."""
    return tuple(dict.fromkeys(re.findall(r"(?m)^[+-][ \t]*(\w[\w-]*)", diff(old, new, "", 0))))


def backdate(changes: list[Change], now_s: int, rng: Random, *, shuffle: bool) -> None:
    """Spreads the changes over the hours before now. Those of one service keep their order."""
    if shuffle:
        turns = [change.service for change in changes]
        rng.shuffle(turns)
        queues = {service: iter([change for change in changes if change.service == service]) for service in turns}
        changes[:] = [next(queues[service]) for service in turns]
    for change in reversed(changes):
        now_s -= 60 * rng.randint(2, 40)
        change.at_s = now_s
