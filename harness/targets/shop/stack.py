"""The operations on a running shop, which faults and responders share."""

import asyncio
import bisect
from collections.abc import Iterable, Mapping, Sequence

from warroom.harness.errors import HarnessError
from warroom.harness.records.topology import MAX_REPLICAS
from warroom.harness.runtimes.base import LOG_FOLDER, Program, Runtime
from warroom.harness.target import Outage
from warroom.harness.targets.shop.changes import Change, changed_keys, changed_lines
from warroom.harness.targets.shop.drivers import DRIVERS
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import START_DEADLINE_S, Instance, Machine
from warroom.harness.targets.shop.processes import Process
from warroom.harness.targets.shop.releases import Release
from warroom.harness.targets.shop.settings import FORMATS, check_config
from warroom.harness.waiting import until


class Stack(Machine):
    """An operation takes an ``outage`` when it is a responder's. It then restarts whole containers, and customers come
    while the service is down. The harness's own operations take none, and are cheaper.
    """

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.drivers = {service: DRIVERS[service.declared.kind](self, service) for service in S}
        self.moving_containers = asyncio.Lock()
        """A tick holds this while it acts on the state of the containers, and so does a change by hand."""

    async def open(self) -> None:
        """Brings up every service. Raises HarnessError if one does not start."""
        await super().open()

        async def bring_up(service: S) -> None:
            await self.drivers[service].create()
            if not await self.start(service):
                raise HarnessError(f"{service} did not start: {self.log_tail(self.instances[service][0])}")

        starts = (*map(bring_up, reversed(S)), self.provider.start(self.processes))
        for outcome in await asyncio.gather(*starts, return_exceptions=True):
            if outcome:
                raise outcome

    async def reroute(self, service: S) -> bool:
        """Puts a change of instances, weights or routed ports into effect. Returns False if the edge stayed down."""
        self.publish()
        if service is S.GATEWAY and self.runtime.running(S.EDGE):
            await self.processes.stop_all_of(S.EDGE)  # A reload would let the old worker answer for a while.
            return await self.start(S.EDGE)
        return True

    async def even_out_weights(self) -> None:
        """Gives each instance that takes traffic the same share of it."""
        for service, instances in self.instances.items():
            if heavy := [each for each in instances if each.weight > 1]:
                for each in heavy:
                    each.weight = 1
                await self.reroute(service)

    async def follow_containers(self) -> None:
        """Restarts each server that looks for a container where there is none, or misses a new one."""
        for service, driver in self.drivers.items():
            if self.runtime.is_public and self.runtime.running(service) and driver.is_outdated():
                await self.restart(service)

    async def start(self, service: S, instances: Iterable[Instance] | None = None) -> bool:
        """Starts the instances, by default all, and says whether all came up. One that did not has logged why."""
        chosen = self.instances[service] if instances is None else instances
        self.database.stream_may_resume = True
        return all(await asyncio.gather(*map(self._start, chosen)))

    async def _start(self, instance: Instance) -> bool:
        log = self.files.path(f"{LOG_FOLDER}/{instance.name}.log")
        if not log.exists():
            self.files.write(self.files.logical(log), "")
        log_size, ready = log.stat().st_size, False
        driver = self.drivers[instance.service]
        program = driver.program(instance)
        instance.starts += 1
        instance.started_with = driver.settings_files()
        await self.processes.start(program, self.files.as_seen(" ".join(program.argv)))

        async def decided() -> bool:
            nonlocal ready
            ready = await driver.is_ready(instance)
            return ready or driver.has_failed(log, log_size) or not self.runtime.running(instance.name)

        if not await until(decided, START_DEADLINE_S):
            raise HarnessError(f"{instance.name} neither came up nor ended in {START_DEADLINE_S} s")
        if not ready:
            await self.runtime.stop(instance.name, program.kill_signal)
            return False
        sidecars = instance.release.sidecars if instance.release else ()
        for sidecar in sidecars:
            await self.spawn(instance.name, f"{sidecar.name}-{instance.number}", sidecar.source, *sidecar.arguments)
        return True

    async def stop(
        self, service: S, instances: Iterable[Instance] | None = None, *, power_off: bool = False, discard: bool = False
    ) -> None:
        """Ends the instances' programs. ``power_off`` stops their containers too, and ``discard`` removes them."""

        async def stop(instance: Instance) -> None:
            await self.processes.stop_all_of(instance.name)
            if power_off:
                await self.runtime.power_off(instance.name, discard=discard)

        await asyncio.gather(*map(stop, self.instances[service] if instances is None else instances))

    async def restart(self, service: S, outage: Outage | None = None) -> bool:
        await self.stop(service, power_off=outage is not None)
        if outage:
            await outage()
        return await self.start(service)

    def add_instance(self, service: S, number: int) -> Instance:
        """Lists one more instance of the current release, which is yet to be started."""
        instance = Instance(service, number, self.releases[service].current)
        bisect.insort(self.instances[service], instance, key=lambda each: each.number)
        return instance

    async def scale(self, service: S, replicas: int, *, power_off: bool = False) -> bool:
        instances = self.instances[service]
        free = [n for n in range(1, MAX_REPLICAS + 1) if all(each.number != n for each in instances)]
        added = [self.add_instance(service, n) for n in free[: max(0, replicas - len(instances))]]
        removed = instances[replicas:]
        del instances[replicas:]
        self.publish()
        started = await self.start(service, added)
        rerouted = await self.reroute(service)
        await self.stop(service, removed, power_off=power_off, discard=True)
        return started and rerouted

    async def deploy(
        self, release: Release, note: str, instances: Sequence[Instance] | None = None, outage: Outage | None = None
    ) -> bool:
        """Starts the release in place of whatever those instances, by default all, run now."""
        service = release.service
        chosen = [each for each in instances or self.instances[service] if each.release is not release]
        self.record_deploy(release, note, by_responder=outage is not None)
        # People who follow a container by its name or id must not lose it to a deploy.
        await self.stop(service, chosen, power_off=outage is not None, discard=not self.runtime.is_public)
        if outage:
            await outage()
        for instance in chosen:
            instance.release = release
        self.publish()
        return await self.start(service, chosen)

    def record_deploy(self, release: Release, note: str, *, by_responder: bool = False) -> None:
        self.releases[release.service].current = release
        self.changes.append(Change(self.now_s, "deploy", release.service, note, release.version, by_responder))

    async def spawn(self, owner: str, name: str, source: str, *arguments: str, hidden: bool = False) -> Process:
        """Runs a Python script in an instance, with whose next restart it ends, or on HOST."""
        script = f"/opt/{'.network' if hidden else 'tools'}/{name}.py"
        self.files.write(script, source)
        argv = ("python", self.runtime.inner_root + script, *arguments)
        log = f"{LOG_FOLDER}/.{name}" if hidden else f"{LOG_FOLDER}/{owner}.log"
        program = Program(name, owner, argv, log, {"STACK_ROOT": self.runtime.inner_root})
        return await self.processes.start(program, self.files.as_seen(" ".join(argv)), hidden=hidden)

    def edited_since_start(self, server: S) -> bool:
        """Says whether a server would start from other files than those that it last started from."""
        return self.instances[server][0].started_with != self.drivers[server].settings_files()

    def write_config(self, service: S, text: str, note: str | None) -> None:
        """Saves a checked config. With a note, it goes into the change log."""
        check_config(service, text)
        if note is not None:
            self.record_config(service, self.config(service), text, note)
        self.files.write(SERVICES[service].config_path, text)

    def record_config(self, service: S, before: str, after: str, note: str) -> None:
        summary = f"{note}: {changed_lines(before, after) or 'no difference'}"
        self.changes.append(Change(self.now_s, "config", service, summary, keys=changed_keys(before, after)))

    def config_with(self, service: S, values: Mapping[str, object]) -> str:
        """Returns the text that a service's config would have with these values."""
        text = self.config(service)
        for key, value in values.items():
            text = FORMATS[service].with_value(text, key, str(value))
        return text

    async def configure(
        self, service: S, values: Mapping[str, object], note: str | None, outage: Outage | None = None
    ) -> bool:
        """Sets values, and puts them into effect by a reload or else a restart. False means that it is down."""
        self.write_config(service, self.config_with(service, values), note)
        driver = self.drivers[service]
        return await driver.reload(list(values)) if driver.reloads else await self.restart(service, outage)
