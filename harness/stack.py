"""One private, running copy of the services, and the operations on it that faults and responders share."""

import asyncio
import json
import os
import secrets
import signal
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp
import orjson
from redis import RedisError

from warroom.harness import commands
from warroom.harness.changes import Change, changed_lines, diff
from warroom.harness.customers import Crowd
from warroom.harness.database import Database
from warroom.harness.errors import HarnessError
from warroom.harness.files import Files
from warroom.harness.jobs import Jobs
from warroom.harness.processes import Process, Processes
from warroom.harness.releases import Release, Releases
from warroom.harness.runtimes.base import Program, Runtime
from warroom.harness.settings import FORMATS, check_config
from warroom.harness.waiting import until
from warroom.observability.log_folder import LogFolder
from warroom.services.common.stores import RedisClient
from warroom.services.gateway.upstreams import http_session
from warroom.services.layout import (
    APPS,
    CLOCK_FILE,
    EDGE_PID_FILE,
    ENDPOINTS_FILE,
    LOG_FOLDER,
    POSTGRES,
    SERVICES,
    instance_name,
)
from warroom.services.layout import ServiceName as S

EPOCH_S = 1_800_000_000
START_DEADLINE_S = 30
HTTP_DEADLINE = aiohttp.ClientTimeout(total=8)


@dataclass
class Instance:
    service: S
    number: int = 1
    release: Release | None = None
    weight: int = 1
    via_port: int | None = None
    """A port that its callers go through, in place of its own."""
    starts: int = 0
    started_with: str = ""
    """Its service's settings files as they stood when it last started."""

    @property
    def name(self) -> str:
        return instance_name(self.service, self.number)

    @property
    def port(self) -> int:
        return SERVICES[self.service].port + self.number - 1

    @property
    def routed_port(self) -> int:
        return self.via_port or self.port


async def _nothing() -> None:
    pass


class Stack:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.now_s = EPOCH_S
        self.releases = {service: Releases(service) for service in APPS}
        self.instances = {
            service: [Instance(service, release=self.releases[service].current if service in APPS else None)]
            for service in S
        }
        self.changes: list[Change] = []
        self.crowd = Crowd()
        self.logs = LogFolder()
        self.processes = Processes(runtime)
        self.database = Database(self)
        self.redis_passwords = {user: secrets.token_hex(12) for user in commands.REDIS_USERS}
        self.while_down: Callable[[], Awaitable[None]] = _nothing
        """Awaited in the midst of each disruptive operation, to let its price be paid."""
        self.tick: Callable[[], Awaitable[object]] = _nothing
        """Lets the customers come once, for a fault whose damage is done by traffic."""
        self.after_start: list[Callable[[Instance], Awaitable[None]]] = []
        """Awaited each time that an instance has come up, for what belongs to its machine or its release."""
        self.responder_acts = False
        """A responder's operations are the runtime's full ones; the harness's own may be cheaper."""
        self._http: dict[int, aiohttp.ClientSession] = {}
        self._redis: dict[str, RedisClient] = {}
        self._clock: int | None = None

    async def open(self) -> None:
        await self.runtime.open()
        self.files = Files(self.runtime)
        self.files.folder(self.files.path(LOG_FOLDER))
        self.logs.open(self.files.path(LOG_FOLDER))
        self.jobs = Jobs(self.files)
        self.passwords: dict[str, str] = json.loads((self.runtime.template / "passwords.json").read_text())
        self.files.write(CLOCK_FILE, "")
        self._clock = os.open(self.files.path(CLOCK_FILE), os.O_WRONLY)
        self.advance(0)
        for service in S:
            self.files.write(SERVICES[service].config_path, FORMATS[service].default)
        self.publish()

        async def bring_up(service: S) -> None:
            if service in POSTGRES:
                await self.database.create(service)
            if not await self.start(service):
                raise HarnessError(f"{service} did not start: {self.last_words(self.instances[service][0])}")

        for outcome in await asyncio.gather(*map(bring_up, reversed(S)), return_exceptions=True):
            if outcome:
                raise outcome

    async def close(self) -> None:
        self.logs.close()
        self.database.close()
        clients = (*(http.close() for http in self._http.values()), *(each.close() for each in self._redis.values()))
        await asyncio.gather(*clients, return_exceptions=True)
        if self._clock is not None:
            os.close(self._clock)
            self._clock = None
        await self.runtime.close()

    def advance(self, seconds: int) -> None:
        assert self._clock is not None
        self.now_s += seconds
        os.pwrite(self._clock, b"%020d" % self.now_s, 0)

    # Reaching the services

    def http(self, port: int) -> aiohttp.ClientSession:
        if port not in self._http:
            self._http[port] = http_session(f"unix:{self.runtime.socket(port)}")
        return self._http[port]

    async def redis(self, *command: Any, user: str = "admin") -> Any:
        """The server's reply as it comes, in bytes and lists."""
        if user not in self._redis:
            address = f"unix:{self.runtime.socket(SERVICES[S.CACHE].port)}"
            self._redis[user] = RedisClient(address, user, self.redis_passwords[user], timeout_s=5)
        return await self._redis[user](*command)

    async def sql(self, statements: str, role: str = "operator") -> None:
        """Runs statements on the primary as an ordinary role, whose work a responder has the rights to undo."""
        connection = await self.database.connect("migrator", acting_as=role)
        try:
            await connection.execute(statements)
        finally:
            await connection.close()

    async def health(self, instance: Instance) -> dict[str, float] | None:
        """A Python instance's metrics, or None if it does not answer."""
        try:
            async with self.http(instance.port).get("/healthz", timeout=HTTP_DEADLINE) as response:
                return dict(orjson.loads(await response.read()))
        except (aiohttp.ClientError, TimeoutError, ValueError, TypeError):
            return None

    def last_words(self, instance: Instance) -> str:
        return self.files.as_seen("\n".join(self.files.read(f"{LOG_FOLDER}/{instance.name}.log").splitlines()[-8:]))

    # Starting and stopping

    def routed(self, service: S) -> list[Instance]:
        return [instance for instance in self.instances[service] if instance.weight]

    def publish(self) -> None:
        """Tells the services where their peers are."""
        endpoints = {
            service.value: [
                {
                    "name": each.name,
                    "address": self.runtime.address(each.routed_port),
                    "weight": each.weight,
                    "version": each.release.version if each.release else "",
                }
                for each in instances
            ]
            for service, instances in self.instances.items()
        }
        self.files.write(ENDPOINTS_FILE, orjson.dumps(endpoints).decode())

    async def reroute(self, service: S) -> bool:
        """Puts a change of instances, weights or routed ports into effect. False if the edge did not start again."""
        self.publish()
        if service is S.GATEWAY and self.runtime.running(S.EDGE):
            await self.processes.stop_all_of(S.EDGE)  # A reload would let the old worker answer for a while.
            return await self.start(S.EDGE)
        return True

    async def start(self, service: S, instances: Iterable[Instance] | None = None) -> bool:
        """Whether they all came up. One that did not has said why in its log."""
        chosen = self.instances[service] if instances is None else instances
        self.database.stream_may_resume = True
        return all(await asyncio.gather(*map(self._start, chosen)))

    async def _start(self, instance: Instance) -> bool:
        log = self.files.path(f"{LOG_FOLDER}/{instance.name}.log")
        if not log.exists():
            self.files.write(self.files.logical(log), "")
        log_size, ready = log.stat().st_size, False
        program = commands.program_for(self, instance)
        instance.starts += 1
        instance.started_with = self._settings_files(instance.service)
        await self.processes.start(program, self.files.as_seen(" ".join(program.argv)))

        async def decided() -> bool:
            nonlocal ready
            ready = await self._ready(instance)
            # nginx would spend seconds trying a taken port again.
            gave_up = instance.service is S.EDGE and not ready and b"[emerg]" in log.read_bytes()[log_size:]
            return ready or gave_up or not self.runtime.running(instance.name)

        if not await until(decided, START_DEADLINE_S):
            raise HarnessError(f"{instance.name} neither came up nor ended in {START_DEADLINE_S} s")
        if not ready:
            await self.runtime.stop(instance.name, program.kill_signal)
            return False
        for callback in self.after_start:
            await callback(instance)
        return True

    async def _ready(self, instance: Instance) -> bool:
        if instance.service is S.EDGE:
            return self.files.path(EDGE_PID_FILE).exists()
        if instance.service in POSTGRES:
            # Knocking too early would fill its log with refusals.
            accepting = self.database.status(instance.service) in ("ready", "standby")
            return accepting and await self.database.answers(instance.service)
        if instance.service is S.CACHE:
            try:
                return bool(await self.redis("PING"))
            except RedisError:
                return False
        return await self.health(instance) is not None

    async def stop(self, service: S, instances: Iterable[Instance] | None = None, *, discard: bool = False) -> None:
        async def stop(instance: Instance) -> None:
            await self.processes.stop_all_of(instance.name)
            if self.responder_acts:
                await self.runtime.power_off(instance.name, discard=discard)

        await asyncio.gather(*map(stop, self.instances[service] if instances is None else instances))

    async def restart(self, service: S) -> bool:
        await self.stop(service)
        await self.while_down()
        return await self.start(service)

    async def scale(self, service: S, replicas: int) -> bool:
        instances = self.instances[service]
        added = [Instance(service, n, self.releases[service].current) for n in range(len(instances) + 1, replicas + 1)]
        removed = instances[replicas:]
        instances[:] = instances[:replicas] + added
        self.publish()
        started = await self.start(service, added)
        rerouted = await self.reroute(service)
        await self.stop(service, removed, discard=True)
        return started and rerouted

    async def deploy(self, release: Release, note: str, instances: Sequence[Instance] | None = None) -> bool:
        """Starts the release in place of whatever those instances, by default all, run now."""
        service = release.service
        chosen = [each for each in instances or self.instances[service] if each.release is not release]
        self.record_deploy(release, note)
        await self.stop(service, chosen, discard=True)
        await self.while_down()
        for instance in chosen:
            instance.release = release
        self.publish()
        return await self.start(service, chosen)

    def record_deploy(self, release: Release, note: str) -> None:
        self.releases[release.service].current = release
        difference = diff(release.parent.source, release.source, "app.py") if release.parent else ""
        self.changes.append(Change(self.now_s, "deploy", release.service, note, release.version, difference))

    async def spawn(self, owner: str, name: str, source: str, *arguments: str, hidden: bool = False) -> Process:
        """Runs a Python script in an instance, with whose next restart it ends, or on HOST."""
        script = f"/opt/{'.network' if hidden else 'tools'}/{name}.py"
        self.files.write(script, source)
        argv = ("python", self.runtime.inner_root + script, *arguments)
        log = f"{LOG_FOLDER}/.{name}" if hidden else f"{LOG_FOLDER}/{owner}.log"
        program = Program(name, owner, argv, log, {"STACK_ROOT": self.runtime.inner_root})
        return await self.processes.start(program, self.files.as_seen(" ".join(argv)), hidden=hidden)

    # Config

    def config(self, service: S) -> str:
        return self.files.read(SERVICES[service].config_path)

    def _settings_files(self, service: S) -> str:
        return self.config(service) + (self.database.system_settings(service) if service in POSTGRES else "")

    def edited_since_start(self, server: S) -> bool:
        """Whether a server would start from other files than those that it last started from."""
        return self.instances[server][0].started_with != self._settings_files(server)

    def write_config(self, service: S, text: str, note: str | None) -> None:
        """Saves a checked config. With a note, it goes into the change log."""
        check_config(service, text)
        if note is not None:
            summary = f"{note}: {changed_lines(self.config(service), text) or 'no difference'}"
            self.changes.append(Change(self.now_s, "config", service, summary))
        self.files.write(SERVICES[service].config_path, text)

    async def configure(self, service: S, values: Mapping[str, object], note: str | None) -> bool:
        """Sets values and puts them into effect: nginx and Redis restart, Postgres reloads. False if it is down."""
        text = self.config(service)
        for key, value in values.items():
            text = FORMATS[service].with_value(text, key, str(value))
        self.write_config(service, text, note)
        if service in APPS:
            return True
        if service not in POSTGRES:
            return await self.restart(service)
        if not await self.database.answers(service):
            return False
        commands.prepare_postgres(self, service)
        for key in values:  # ALTER SYSTEM would outrank the file.
            await self.database.ask(f"ALTER SYSTEM RESET {key}", server=service)
        loaded = "SELECT pg_conf_load_time()"
        before = await self.database.ask(loaded, server=service)
        await self.runtime.signal(service, signal.SIGHUP)
        return await until(lambda: self.database.ask(f"{loaded} > $1", before, server=service), START_DEADLINE_S)
