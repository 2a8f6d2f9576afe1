"""Tells a responder's new changes from those that undo its own, apply its edits, or put a fault's damage back."""

import contextlib
import itertools
from collections.abc import Container, Hashable, Sequence
from dataclasses import replace
from typing import Any

from redis import RedisError

from warroom.harness.language.action import Action
from warroom.harness.language.declarations import ActionType
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.audit.baseline import Baseline
from warroom.harness.targets.shop.audit.facts import PROTECTION, Facts, State, differing
from warroom.harness.targets.shop.audit.reach import Reach, Reading
from warroom.harness.targets.shop.audit.safeguards import activity, cache_facts, machine_facts
from warroom.harness.targets.shop.audit.snapshot import Unreadable
from warroom.harness.targets.shop.handlers.sql_text import reloads_settings
from warroom.harness.targets.shop.layout import APPS, ServiceName
from warroom.harness.targets.shop.stack import Stack

_REACH_PROVIDER = (ActionType.CALL_PROVIDER, ActionType.SHELL)
_REACH_DATABASE = (ActionType.RUN_SQL, *_REACH_PROVIDER)
_REACH_CACHE = (ActionType.RUN_REDIS, ActionType.CLEAR_CACHE, ActionType.SHELL)
_SERVERS = [service for service in ServiceName if service not in APPS]

Code = set[tuple[str, ...]]
"""Each release that a service runs is the texts of its files."""


def _wrong_lines(code: Code, healthy: Code, at_page: Code) -> int:
    """Counts the lines in which the code is still as the fault left it. They go in pairs, so that order counts too."""

    def lines(releases: Code) -> set[tuple[str, str]]:
        return {pair for files in releases for text in files for pair in itertools.pairwise(text.splitlines())}

    return len((lines(code) ^ lines(healthy)) & (lines(at_page) ^ lines(healthy)))


class Care:
    def __init__(self, stack: Stack, baseline: Baseline) -> None:
        self._stack, self._baseline = stack, baseline
        self._earlier: dict[Hashable, list[Any]] = {}
        """Each thing that the responder has changed is mapped to the values that it could be undone to."""
        self._edited: dict[ServiceName, int] = {}
        """The responder has edited these servers' files, when each had been started so many times."""
        self.settings_left: list[Facts] = []
        """This holds the machine's facts just after the responder's last change, if it has made one."""
        self._remembered: Reading | None = None

    async def before(self, action: Action) -> None:
        self._before = await self._read(action.action_type, machine_facts(self._stack))

    async def after(self, action: Action, result: Result) -> Result:
        """Says in the result of a change what kind of change it was."""
        self.settings_left = [machine := machine_facts(self._stack)]
        return self._judge(action, result, await self._read(action.action_type, machine))

    async def remember(self) -> None:
        """Notes how a public stack stands, since a change by hand is only known once it has been made."""
        if self._stack.runtime.is_public:
            self._remembered = await self._read(ActionType.SHELL, machine_facts(self._stack))

    def remember_settings(self, service: ServiceName) -> None:
        """Notes a service's settings anew, after one of the stack's own jobs has written them."""
        if self._remembered:
            now = replace(self._remembered, parts={"machine": machine_facts(self._stack).state})
            self._remembered = Reach(ActionType.EDIT_FILE, service, reloads=False).applied(self._remembered, now)

    async def after_the_fact(self, changes: Sequence[HandChange]) -> list[HandChange]:
        """Judges each change by what differs within its reach. Those in a row with one reach share their verdict."""
        if self._remembered is None:
            return list(changes)
        self.settings_left = [machine := machine_facts(self._stack)]
        now, judged = await self._read(ActionType.SHELL, machine), []
        if (then := self._remembered.database) and now.database:  # What the services wrote since is nobody's change.
            carried = replace(then, books=then.books.carried_to(now.database.books))
            parts = self._remembered.parts | {"database": self._baseline.database_state(carried)}
            self._remembered = replace(self._remembered, parts=parts, database=carried)
        for reach, alike in itertools.groupby(changes, Reach.of):
            group = list(alike)
            if reach:
                self._before = self._remembered
                self._remembered = reach.applied(self._before, now)
                verdict = self._judge(group[0].action, Result(""), self._remembered)
                free, cause = verdict.free, verdict.puts_back
                group = [replace(each, result=replace(each.result, free=free, puts_back=cause)) for each in group]
            judged += group
        return judged

    def _judge(self, action: Action, result: Result, now: Reading) -> Result:
        readable = self._before.parts.keys() & now.parts.keys()
        before, after = (
            {name: value for part in readable for name, value in each.parts[part].items()}
            for each in (self._before, now)
        )
        changed = differing(before, after)
        applies_edit = self._applies_edit(action, changed)
        undoes = bool(changed) and all(after.get(name) in self._earlier.get(name, ()) for name in changed)
        cause = "" if undoes else self._cause_put_back(action, changed, before, after, now.protections)
        for name in changed:
            earlier = self._earlier.setdefault(name, [])
            if after.get(name) in earlier:
                del earlier[earlier.index(after.get(name)) :]
            elif not (cause and name in self._baseline.damage):  # To bring damage back is not to undo.
                earlier.append(before.get(name))
        return replace(result, free=True) if applies_edit or undoes else replace(result, puts_back=cause)

    async def _read(self, action_type: ActionType, machine: Facts) -> Reading:
        stack, parts, protections = self._stack, {"machine": machine.state}, set[str]()
        database = None
        if action_type in _REACH_CACHE:
            with contextlib.suppress(RedisError):
                parts["cache"] = (await cache_facts(stack)).state
        if action_type in _REACH_DATABASE:
            parts["activity"] = await activity(stack)
            with contextlib.suppress(Unreadable):
                database = await self._baseline.read_database()
                parts["database"] = self._baseline.database_state(database)
                if action_type in _REACH_PROVIDER:
                    parts["cards"] = self._baseline.cards_state(database, await stack.provider.statement())
                protections = {name for name, level in database.facts.exposure.items() if level == PROTECTION}
        starts = {server: stack.instances[server][0].starts for server in _SERVERS}
        return Reading(parts, protections, starts, database)

    def _applies_edit(self, action: Action, changed: list[Hashable]) -> bool:
        """Says whether the action is the restart or reload that puts an edit into effect, and notes new edits."""
        reloads = reloads_settings(action.query or "") and not changed
        server = ServiceName(action.service or ServiceName.DB)
        applies = False
        if server in self._edited and (reloads or action.action_type is ActionType.RESTART_SERVICE):
            applies = self._edited.pop(server) == self._before.starts[server]
        for name in changed:
            if isinstance(name, tuple) and name[0] in _SERVERS:
                self._edited[name[0]] = self._before.starts[name[0]]
        return applies

    def _cause_put_back(
        self, action: Action, changed: list[Hashable], before: State, after: State, protections: Container[object]
    ) -> str:
        """Returns the cause whose damage the change put back, if it did nothing else.

        The first new value for a damaged thing is a repair, and after that only its old value is, unless a job has
        done the damage again. A new protection may come with a repair, as when an index is made wider than the one
        that was lost. Other code is a repair if it holds less of what the fault changed. A revert names its lines, so
        it gets no first try.
        """
        damage = self._baseline.damage
        causes = {damage[name] for name in changed if name in damage}
        if not causes:
            return ""
        healthy, at_page = map(self._baseline.state_of, (self._baseline.healthy, self._baseline.at_page))

        def is_repair(name: Hashable) -> bool:
            if isinstance(name, tuple) and name[0] == "balance":
                return bool(abs(after[name]) < abs(before[name]))
            if isinstance(name, tuple) and name[0] == "code":
                paged = at_page[name]
                if _wrong_lines(after[name], healthy[name], paged) < _wrong_lines(before[name], healthy[name], paged):
                    return True
                if action.action_type is ActionType.REVERT_CHANGE:
                    return False
            first_try = name in damage and (name not in self._earlier or before.get(name) == at_page.get(name))
            return first_try or after.get(name) == healthy.get(name) or name in protections

        return min(causes) if all(map(is_repair, changed)) else ""
