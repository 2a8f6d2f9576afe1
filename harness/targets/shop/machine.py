"""The one logical machine that the shop runs on: its files, clock and instances, and the ways to reach its servers."""

import contextlib
import os
import secrets
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import orjson

from warroom.harness.runtimes.base import LOG_FOLDER, Runtime
from warroom.harness.targets.shop import handbook
from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.customers import Crowd
from warroom.harness.targets.shop.database import Database
from warroom.harness.targets.shop.files import Files
from warroom.harness.targets.shop.jobs import Jobs
from warroom.harness.targets.shop.layout import APPS, SERVICES, instance_name
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.processes import Processes
from warroom.harness.targets.shop.provider import CardProvider
from warroom.harness.targets.shop.releases import Release, Releases
from warroom.harness.targets.shop.settings import FORMATS
from warroom.observability.log_folder import LogFolder
from warroom.services.common.http import HttpClient
from warroom.services.common.resp import RedisClient
from warroom.services.conventions import CLOCK_FILE, ENDPOINTS_FILE

EPOCH_S = 1_800_000_000
START_DEADLINE_S = 30


@dataclass
class Instance:
    service: S
    number: int = 1
    release: Release | None = None
    weight: int = 1
    starts: int = 0
    started_with: str = ""
    """Its service's settings files held this when it last started."""

    @property
    def name(self) -> str:
        return instance_name(self.service, self.number)

    @property
    def port(self) -> int:
        return self.service.declared.port + self.number - 1

    @property
    def folder(self) -> str:
        """Returns where its release is installed. The path is the same for every release."""
        return f"/opt/{self.name}"

    @property
    def version(self) -> str:
        return self.release.version if self.release else ""


class Machine:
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
        self.cache_namespace = ""
        """The keys of the services' cached values begin with this."""
        self.logs = LogFolder()
        self.processes = Processes(runtime)
        self.provider = CardProvider(runtime, self.http)
        self.detours: dict[str, int] = {}
        """The callers of these instances go through another port. A detour outlives its instance, as a cable does."""
        self.redis_passwords: defaultdict[str, str] = defaultdict(lambda: secrets.token_hex(12))
        self._http: dict[int, HttpClient] = {}
        self._redis: dict[str, RedisClient] = {}
        self._clock: int | None = None
        self._opened = contextlib.ExitStack()

    async def open(self) -> None:
        await self.runtime.open()
        self.files = Files(self.runtime)
        self.files.folder(self.files.path(LOG_FOLDER))
        self.logs.open(self.files.path(LOG_FOLDER))
        self.jobs = Jobs(self.files)
        self.database = Database(self.runtime, self.files)
        self._opened.callback(self.database.close)
        self.files.write(CLOCK_FILE, "")
        self._clock = os.open(self.files.path(CLOCK_FILE), os.O_WRONLY)
        self.advance(0)
        for service in S:
            self.files.write(SERVICES[service].config_path, FORMATS[service].default)
        for path, text in (handbook.pages() | handbook.library()).items():
            self.files.write(path, text)
        self.publish()

    async def close(self) -> None:
        self.logs.close()
        self._opened.close()
        for http in self._http.values():
            http.close()
        for redis in self._redis.values():
            redis.close()
        if self._clock is not None:
            os.close(self._clock)
            self._clock = None
        await self.runtime.close()

    def advance(self, seconds: int) -> None:
        assert self._clock is not None
        self.now_s += seconds
        os.pwrite(self._clock, b"%020d" % self.now_s, 0)

    def http(self, port: int) -> HttpClient:
        if port not in self._http:
            self._http[port] = HttpClient(f"unix:{self.runtime.socket(port)}")
        return self._http[port]

    async def redis(self, *command: Any, user: str = "admin") -> Any:
        """Runs a Redis command, and returns the reply as it comes, in bytes and lists."""
        if user not in self._redis:
            address = f"unix:{self.runtime.socket(SERVICES[S.CACHE].port)}"
            self._redis[user] = RedisClient(address, user, self.redis_passwords[user], timeout_s=5)
        return await self._redis[user](*command)

    async def sql(self, statements: str, role: str = "operator", server: S = S.DB, **settings: str) -> None:
        """Runs statements as an ordinary role, whose work a responder has the rights to undo."""
        connection = await self.database.connect("migrator", server, acting_as=role, **settings)
        try:
            await connection.execute(statements)
        finally:
            await connection.close()

    async def health(self, instance: Instance) -> dict[str, float] | None:
        """Returns a Python instance's metrics, or None if it does not answer."""
        try:
            return dict(orjson.loads((await self.http(instance.port).request("GET", "/healthz")).body))
        except (OSError, ValueError, TypeError):
            return None

    def log_tail(self, instance: Instance) -> str:
        return self.files.as_seen("\n".join(self.files.read(f"{LOG_FOLDER}/{instance.name}.log").splitlines()[-8:]))

    def routed(self, service: S) -> list[Instance]:
        return [instance for instance in self.instances[service] if instance.weight]

    def routed_port(self, instance: Instance) -> int:
        return self.detours.get(instance.name, instance.port)

    def publish(self) -> None:
        """Tells the services where their peers are."""
        endpoints: dict[str, list[dict[str, object]]] = {
            service.value: [
                {
                    "name": each.name,
                    "address": self.runtime.address(self.routed_port(each)),
                    "weight": each.weight,
                    "version": each.version,
                }
                for each in instances
            ]
            for service, instances in self.instances.items()
        }
        endpoints[S.CACHE][0]["namespace"] = self.cache_namespace
        provider_port = self.detours.get(self.provider.name, self.provider.port)
        endpoints[self.provider.name] = [{"name": self.provider.name, "address": self.runtime.address(provider_port)}]
        self.files.write(ENDPOINTS_FILE, orjson.dumps(endpoints).decode())

    def config(self, service: S) -> str:
        """Returns a service's config. An edit by hand is part of it only once it has been checked."""
        path = SERVICES[service].config_path
        return self.files.last_written[path] if self.runtime.is_public else self.files.read(path)
