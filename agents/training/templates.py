"""What the policy network can do: console lines, some with blanks that only an earlier look can fill."""

import re
from dataclasses import dataclass
from functools import cache
from string import Formatter
from typing import Literal

from warroom.agents.scripted.blind import APPS, DEEPEST_FIRST
from warroom.faults.registry import built_in
from warroom.harness.records.observation import Observation

Kind = Literal["look", "fix", "done"]
KINDS: tuple[Kind, ...] = ("look", "fix", "done")

_LOOKS = (
    "logs {deepest} warning",
    "logs worker warning",
    "sql SELECT slot_name, active FROM pg_replication_slots WHERE slot_name <> 'replica'",
    "sql SELECT gid FROM pg_prepared_xacts",
    "sql SELECT query FROM pg_stat_statements WHERE userid::regrole::text LIKE '%app' "
    "ORDER BY (shared_blks_hit + shared_blks_read) / calls DESC LIMIT 1",
)
_FIXES = (
    *((f"rollback {service}",) * 2 for service in APPS),
    ("weight {pool} {instance} 0",),
    ("sql SELECT admin.drop_replication_slot('{slot}')",),
    ("sql ROLLBACK PREPARED '{gid}'",),
    ("sql GRANT SELECT, INSERT ON {denied} TO payments_app",),
    ("sql CREATE INDEX ON {table} ({column})",),
    ("redis LREM queue:settlements 1 '{message}'",),
)
_BLANKS = (
    r"(?:connect to |connection to |504 )(?P<instance>(?P<pool>auth|payments)-\d)",
    r"(?m)^(?P<slot>\w+) +\| False",
    r"(?m)^gid\n(?P<gid>[\w-]+)",
    r"permission denied for table (?P<denied>\w+)",
    r"(?:FROM|UPDATE) (?P<table>\w+) .*?WHERE (?P<column>\w+) = ",
    r"cannot handle message (?P<message>\S+): ",
)


@dataclass(frozen=True)
class Template:
    kind: Kind
    lines: tuple[str, ...]

    def fits(self, blanks: dict[str, str]) -> bool:
        return all(name in blanks for line in self.lines for _, name, _, _ in Formatter().parse(line) if name)


@cache
def templates() -> tuple[Template, ...]:
    """Returns the looks, the blind fixes of the train split, a few fixes that need a look, and ``done``."""
    blind = [
        fault(target).aimed_blind_fix
        for fault in built_in().values()
        if fault.family.split == "train" and fault.blind_fix
        for target in fault.targets
    ]
    fixes = (Template("fix", lines) for lines in dict.fromkeys((*blind, *_FIXES)))
    return (*(Template("look", (line,)) for line in _LOOKS), *fixes, Template("done", ("done {place}",)))


def blanks_in(observation: Observation) -> dict[str, str]:
    paging = {alert.service for alert in observation.alerts if alert.severity == "page"}
    found = {"deepest": next((service for service in DEEPEST_FIRST if service in paging), DEEPEST_FIRST[-1])}
    for pattern in _BLANKS:
        for match in re.finditer(pattern, observation.output):
            found |= match.groupdict()
    return found
