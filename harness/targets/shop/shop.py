"""The shop as a target: its stack, its customers and its audit, behind the one interface that the harness uses."""

import asyncio
import contextlib
from collections.abc import Mapping
from itertools import chain
from random import Random
from typing import Any

from warroom.harness.errors import HarnessError, Refused
from warroom.harness.language.declarations import ActionType
from warroom.harness.runtimes.base import LOG_FOLDER, Runtime
from warroom.harness.target import (
    ActionContext,
    HandChange,
    Handler,
    Measurement,
    OpenTick,
    Result,
    Target,
    handlers_in,
)
from warroom.harness.targets.shop.audit.auditor import ShopAuditor
from warroom.harness.targets.shop.backends import backend_pids
from warroom.harness.targets.shop.by_hand.watch import HandWatch
from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.customers import Customers
from warroom.harness.targets.shop.drivers import BLUEPRINT
from warroom.harness.targets.shop.handlers import cache, operations, provider, shell, sql, system
from warroom.harness.targets.shop.host_trouble import host_trouble
from warroom.harness.targets.shop.jobs import LONGEST_PERIOD_S
from warroom.harness.targets.shop.layout import APPS, CONFIGS, ServiceName
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.probe import probe
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.targets.shop.topology import TOPOLOGY
from warroom.harness.targets.shop.traffic import Traffic
from warroom.services.provider.exchange import end_of_day

SCRAPE_DEADLINE_S = 2


def _on_stack(handler: Handler) -> Handler:
    """Gives a handler the stack in place of the target, and its service as a member of ServiceName."""

    async def handle(context: ActionContext["Shop"], **parameters: Any) -> Result:
        if "service" in parameters:
            parameters["service"] = ServiceName(parameters["service"])
        on_stack = ActionContext(
            context.target.stack, context.action, context.outage, context.begin_change, context.require_approval
        )
        is_shell = context.action.action_type is ActionType.SHELL
        async with context.target.hand_watch.excusing_shell() if is_shell else contextlib.nullcontext():
            return await handler(on_stack, **parameters)

    return handle


async def _probe(context: ActionContext["Shop"], **request: str) -> Result:
    account = await probe(context.target.stack, **request)
    await context.target.traffic.disregard_requests_since_last_tick()
    return Result(account)


class Shop(Target):
    topology = TOPOLOGY
    handlers: Mapping[ActionType, Handler] = {
        name: _on_stack(handler)
        for name, handler in handlers_in(cache, operations, provider, shell, sql, system).items()
    } | {ActionType.PROBE: _probe}

    def __init__(self, stack: Stack) -> None:
        super().__init__()
        self.stack, self.logs = stack, stack.logs
        self.customers = Customers(
            stack.http(ServiceName.EDGE.declared.port), stack.database.orders_of, stack.provider, lambda: stack.now_s
        )
        self.hand_watch = HandWatch(stack)
        self.traffic = Traffic(stack, self.customers, self.measured, self.hand_watch)
        self._audited = False

    @classmethod
    async def start(cls, runtime: type[Runtime]) -> "Shop":
        stack = Stack(runtime(BLUEPRINT))
        opened: Stack | Shop = stack
        try:
            await stack.open()
            opened = shop = cls(stack)
            await shop.customers.settle_in(Random(0))
            await stack.runtime.publish_port(ServiceName.EDGE.declared.port)
        except BaseException as error:
            await opened.close()
            if isinstance(error, OSError):
                raise HarnessError(f"cannot build a stack: {error}") from error
            raise
        return shop

    async def close(self) -> None:
        await self.hand_watch.close()
        await self.stack.close()

    @property
    def now_s(self) -> int:
        return self.stack.now_s

    def instances(self, service: str) -> list[Instance]:
        return self.stack.instances[ServiceName(service)]

    def version(self, service: str) -> str:
        releases = self.stack.releases.get(ServiceName(service))
        return releases.current.version if releases else ""

    def open_tick(self) -> OpenTick:
        return self.traffic.open_tick(keep_trail=self._audited)

    async def changes_by_hand(self, *, wait: bool) -> list[HandChange]:
        return await self.hand_watch.take(wait=wait)

    async def prepare_hold(self) -> None:
        await self.stack.runtime.publish_port(None)
        self.stack.advance(LONGEST_PERIOD_S)
        if self.stack.crowd.runs_errands:  # Some defects show only once the day's rate has run out.
            self.stack.advance(end_of_day(self.now_s) - self.now_s)
            self.traffic.begin_hold()

    async def restart(self) -> None:
        """Restarts the Python services, and each server whose files have changed since it started.

        The instances that take traffic then take equal shares, so that a low weight hides none from the hold.
        """
        stack = self.stack
        await stack.even_out_weights()
        servers = [service for service in ServiceName if service not in APPS and stack.edited_since_start(service)]
        # The replica must still fit its primary's settings.
        if ServiceName.DB in servers and ServiceName.REPLICA not in servers:
            servers.append(ServiceName.REPLICA)
        for server in servers:
            await stack.restart(server)
        await asyncio.gather(*map(stack.restart, APPS))

    def start_audit(self) -> ShopAuditor:
        self._audited = True
        auditor = ShopAuditor(self.stack, self.customers)
        self.hand_watch.on_job_edit = auditor.care.remember_settings
        return auditor

    def is_outdated(self, measurement: Measurement) -> bool:
        return measurement.at_s < self.hand_watch.last_event_at_s

    def is_intact(self) -> bool:
        programs = (self.stack.provider.name, *(each[0].name for each in self.stack.instances.values()))
        return all(map(self.stack.runtime.running, programs))

    async def host_trouble(self) -> str | None:
        return await host_trouble(self.stack)

    async def backend_pids(self) -> dict[str, int]:
        return await backend_pids(self.stack.database)

    def as_seen(self, text: str) -> str:
        return self.stack.files.as_seen(text)

    def announce(self, subject: str, text: str) -> None:
        self.stack.changes.append(Change(self.now_s, "operation", subject, text))
        self.stack.files.write(f"/etc/{subject}/CHANGELOG", text + "\n")

    def choices(self, parameter: str, service: str | None, *, with_looks: bool) -> list[str]:
        stack = self.stack
        if parameter == "path":
            return [*CONFIGS, *(f"/{LOG_FOLDER}/{each.name}.log" for each in chain(*stack.instances.values()))]
        if parameter == "version" and with_looks and service in APPS:
            return [release.version for release in reversed(stack.releases[ServiceName(service)].all)]
        if parameter == "job" and with_looks:
            return sorted(stack.jobs.periods_s)
        return []

    async def scrape(self, instance: str, max_bytes: int) -> bytes:
        port = BLUEPRINT.port_of(instance)
        assert port
        try:
            status, text = await self.stack.http(port).request("GET", "/metrics", timeout_s=SCRAPE_DEADLINE_S)
        except OSError as error:
            raise Refused(f"{instance} does not answer: {str(error) or 'it takes too long'}") from None
        if status != 200:
            raise Refused(f"{instance} does not answer with metrics, but with status {status}")
        if len(text) > max_bytes:
            raise Refused(f"{instance} sent more than {max_bytes} bytes of metrics")
        return text
