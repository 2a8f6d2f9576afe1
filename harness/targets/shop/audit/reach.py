"""Tells which of the differences between two readings of a stack a change by hand can have made."""

from collections.abc import Hashable
from dataclasses import dataclass

from warroom.harness.language.declarations import ActionType
from warroom.harness.target import HandChange
from warroom.harness.targets.shop.audit.facts import State
from warroom.harness.targets.shop.audit.snapshot import DatabaseSnapshot
from warroom.harness.targets.shop.handlers.sql_text import reloads_settings
from warroom.harness.targets.shop.layout import CONFIGS, ServiceName

_STORES = {ActionType.RUN_SQL: ("database", "activity"), ActionType.RUN_REDIS: ("cache",)}


@dataclass(frozen=True)
class Reading:
    """All that an action can reach, as it stood at one moment."""

    parts: dict[str, State]
    """A store that could not be read is left out."""
    protections: set[str]
    starts: dict[ServiceName, int]
    database: DatabaseSnapshot | None


@dataclass(frozen=True)
class Reach:
    action_type: ActionType
    service: str | None
    reloads: bool

    @classmethod
    def of(cls, change: HandChange) -> "Reach | None":
        """Returns None for a change that was only tried."""
        action = change.action
        service = CONFIGS.get(action.path) or action.service
        if action.action_type is ActionType.RUN_SQL:
            service = service or ServiceName.DB
        reach = cls(action.action_type, service, reloads_settings(action.query or ""))
        return reach if change.result.changed else None

    def applied(self, before: Reading, now: Reading) -> Reading:
        """Returns the earlier reading, with all that is within this reach as it is now."""
        stores = () if self.reloads else _STORES.get(self.action_type, ())
        machine = {name: value for name, value in before.parts["machine"].items() if not self._covers(name)}
        machine |= {name: value for name, value in now.parts["machine"].items() if self._covers(name)}
        parts = before.parts | {part: now.parts[part] for part in stores if part in now.parts} | {"machine": machine}
        restarted = self.service if self.action_type is ActionType.RESTART_SERVICE else None
        starts = {server: (now if server == restarted else before).starts[server] for server in before.starts}
        database = now.database if "database" in stores and now.database else before.database
        return Reading(parts, now.protections, starts, database)

    def _covers(self, name: Hashable) -> bool:
        """Takes the name of a fact of the machine's. A setting's is a pair, and one of what runs is a phrase."""
        if self.action_type in (ActionType.EDIT_FILE, *_STORES):
            return isinstance(name, tuple) and name[0] == self.service and not self.reloads
        return isinstance(name, str) and (self.service is None or self.service in name or name.startswith("process "))
