"""Follows what people do to the containers, and words each burst of it as actions."""

import time
from collections.abc import Iterator

from warroom.harness.language.declarations import ActionType
from warroom.harness.runtimes.base import Event
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.by_hand.change import by_hand
from warroom.harness.targets.shop.layout import APPS, ServiceName
from warroom.harness.targets.shop.machine import START_DEADLINE_S
from warroom.harness.targets.shop.stack import Stack

QUIET_S = 1
RESTART_S = 5
"""A container that starts within this time of its stop was restarted. A later start is a change of its own."""


def service_of(event: Event) -> ServiceName:
    return ServiceName(event.instance.partition("-")[0])


async def follow(stack: Stack, event: Event) -> None:
    """Starts the service in a container that has come up, and routes to the containers that exist."""
    service = service_of(event)
    instance = next((each for each in stack.instances[service] if each.name == event.instance), None)
    if event.kind == "started":
        instance = instance or stack.add_instance(service, int(event.instance.partition("-")[2]))
        stack.publish()
        if not stack.runtime.running(instance.name):
            await stack.start(service, [instance])
    elif event.kind == "removed" and instance and service in APPS:
        stack.instances[service].remove(instance)
        stack.publish()
    await stack.follow_containers()


class Burst:
    """The events of one service that came close together, as those of one command do."""

    def __init__(self, stack: Stack, service: ServiceName) -> None:
        self._stack, self.service = stack, service
        self._before = {each.name for each in stack.instances[service]}
        self._pids: dict[str, int] = {}
        self._events: list[Event] = []
        self._last_at_s = 0.0

    def add(self, event: Event) -> None:
        program = event.program or event.instance
        if pid := self._stack.processes.pid_of(program):
            self._pids[program] = pid
        self._events.append(event)
        self._last_at_s = time.monotonic()

    @property
    def is_over(self) -> bool:
        quiet_s = time.monotonic() - self._last_at_s
        if self._last_seen("starting"):
            return quiet_s > START_DEADLINE_S
        return quiet_s > (RESTART_S if self._left_stopped() else QUIET_S)

    def _named(self, *kinds: str) -> set[str]:
        return {each.program or each.instance for each in self._events if each.kind in kinds}

    def _last_seen(self, kind: str) -> set[str]:
        last = {each.instance: each.kind for each in self._events if each.kind in ("stopped", "starting", "started")}
        return {name for name in last if last[name] == kind}

    def _left_stopped(self) -> set[str]:
        return self._last_seen("stopped") & {each.name for each in self._stack.instances[self.service]}

    def changes(self) -> Iterator[HandChange]:
        stack, service = self._stack, self.service

        def done(verb: str, names: set[str]) -> Result:
            return Result(f"{verb} {', '.join(sorted(names))}.", changed=True)

        if paused := self._named("paused"):
            yield by_hand(ActionType.SHELL, done("Paused", paused), service=service, command="kill -STOP -1")
        if unpaused := self._named("unpaused") - self._named("stopped", "started"):
            yield by_hand(ActionType.SHELL, done("Unpaused", unpaused), service=service, command="kill -CONT -1")
        if (replicas := len(stack.instances[service])) != len(self._before):
            scaled = Result(f"{service} now has {replicas} instances.", changed=True)
            yield by_hand(ActionType.SCALE_SERVICE, scaled, service=service, replicas=replicas)
        if restarted := self._named("started") & self._before:
            yield by_hand(ActionType.RESTART_SERVICE, done("Restarted", restarted), service=service)
        for name in sorted((self._left_stopped() | self._named("killed")) & self._pids.keys()):
            yield by_hand(ActionType.KILL_PROCESS, done("Stopped", {name}), pid=self._pids[name])
