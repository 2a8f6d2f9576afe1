"""Tells a responder's new changes from those that undo its own, apply its edits, or put a fault's damage back."""

import contextlib
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from redis import RedisError

from warroom.harness.language.action import Action
from warroom.harness.language.declarations import ActionType as A
from warroom.harness.target import Result
from warroom.harness.targets.shop.audit.baseline import Baseline
from warroom.harness.targets.shop.audit.facts import Facts, State, differing
from warroom.harness.targets.shop.audit.safeguards import cache_facts, machine_facts
from warroom.harness.targets.shop.audit.snapshot import Unreadable
from warroom.harness.targets.shop.layout import APPS, ServiceName
from warroom.harness.targets.shop.stack import Stack

_REACH_DATABASE = (A.RUN_SQL, A.SHELL)
_REACH_CACHE = (A.RUN_REDIS, A.CLEAR_CACHE, A.SHELL)
_SERVERS = [service for service in ServiceName if service not in APPS]


class Care:
    def __init__(self, stack: Stack, baseline: Baseline) -> None:
        self._stack, self._baseline = stack, baseline
        self._before: State | None = None
        self._earlier: defaultdict[Hashable, list[Any]] = defaultdict(list)
        """For each thing that the responder has changed, the values that it had before, oldest first."""
        self._edited: set[ServiceName] = set()
        """The servers whose files the responder has changed since they started."""
        self.settings_left: list[Facts] = []
        """The machine's facts just after the responder's last change, if it has made one."""

    async def before(self, action: Action) -> None:
        """Called just before an action changes anything."""
        self._before = await self._read(action, machine_facts(self._stack))

    async def after(self, action: Action, result: Result) -> Result:
        """Says in the result of a change what kind of change it was."""
        self.settings_left = [machine := machine_facts(self._stack)]
        before, after = self._before, await self._read(action, machine)
        if before is None or after is None:
            return result
        changed = differing(before, after)
        applies_edit = self._applies_edit(action, changed)
        undoes = bool(changed) and all(after.get(name) in self._earlier.get(name, ()) for name in changed)
        cause = self._cause_put_back(changed, before, after)
        for name in changed:
            earlier = self._earlier[name]
            if after.get(name) in earlier:
                del earlier[earlier.index(after.get(name)) :]
            else:
                earlier.append(before.get(name))
        return replace(result, free=True) if applies_edit or undoes else replace(result, puts_back=cause)

    async def _read(self, action: Action, machine: Facts) -> State | None:
        """All that the action can reach, or None if that cannot be read."""
        state = dict(machine.state)
        with contextlib.suppress(Unreadable, RedisError):
            if action.action_type in _REACH_CACHE:
                state |= (await cache_facts(self._stack)).state
            if action.action_type in _REACH_DATABASE:
                state |= self._baseline.database_state(await self._baseline.read_database())
            return state
        return None

    def _applies_edit(self, action: Action, changed: list[Hashable]) -> bool:
        """A server reads its files when it restarts, and Postgres also when it is told to reload them."""
        reloads = "pg_reload_conf" in (action.query or "").lower() and not changed
        server = action.service or ServiceName.DB
        applies = (reloads or action.action_type is A.RESTART_SERVICE) and server in self._edited
        self._edited |= {each for each in _SERVERS for name in changed if isinstance(name, tuple) and name[0] == each}
        self._edited = set(filter(self._stack.edited_since_start, self._edited - {server} if applies else self._edited))
        return applies

    def _cause_put_back(self, changed: list[Hashable], before: State, after: State) -> str:
        """The first new value for a damaged thing is a repair. After that only its old value is."""
        damage = self._baseline.damage
        causes = {damage[name] for name in changed if name in damage}
        if not causes:
            return ""
        healthy = self._baseline.state_of(self._baseline.healthy)

        def is_repair(name: Hashable) -> bool:
            if isinstance(name, tuple) and name[0] == "balance":
                return bool(abs(after[name]) < abs(before[name]))
            return after.get(name) == healthy.get(name) or (name in damage and name not in self._earlier)

        return min(causes) if all(map(is_repair, changed)) else ""
