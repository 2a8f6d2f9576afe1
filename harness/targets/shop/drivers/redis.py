"""The driver of Redis, the cache."""

import contextlib
import re
import time
from dataclasses import replace
from importlib.resources import files

from redis import RedisError

from warroom.harness.records.topology import DOWN
from warroom.harness.runtimes.base import Placement, Program
from warroom.harness.targets.shop.drivers.base import Driver, Figures, TickFacts, ratio
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.settings import REDIS
from warroom.services.address import parse
from warroom.services.conventions import QUEUE_KEY

_BASE_CONFIG = files("warroom.services.cache").joinpath("base.conf").read_text()
_INSPECT = (
    "+@read -@dangerous -@blocking -pfcount +keys +info +ping +role +config|get +client|list +slowlog|get "
    "+memory|stats +acl|log +acl|users"
)
CLI_SOCKET = "/tmp/redis.sock"
"""Only a person's redis-cli comes in by this socket, which is how its commands are told from the services'."""
_LOGIN = f'export REDISCLI_AUTH={{password}}\nset -- -s {CLI_SOCKET} --user operator "$@"\n'
REDIS_USERS = {
    "admin": "+@all",
    "reader": _INSPECT,
    "operator": f"+@write {_INSPECT} -@scripting +flushdb +flushall",
}


class RedisDriver(Driver):
    _newest_due: bytes | None = None

    @classmethod
    def placement(cls, service: S) -> Placement:
        return replace(super().placement(service), is_store=True, state_folder="var/lib")

    def program(self, instance: Instance) -> Program:
        self.write_full_config()
        return self.server_program("bin/redis-server", self.full_config, ports=(instance.port,))

    async def is_ready(self, instance: Instance) -> bool:
        try:
            return bool(await self.machine.redis("PING"))
        except RedisError:
            return False

    async def before_workers_turn(self) -> None:
        with contextlib.suppress(RedisError):
            self._newest_due = await self.machine.redis("LINDEX", QUEUE_KEY, -1)

    async def _backlog(self) -> int:
        if not self.machine.runtime.is_public:
            return int(await self.machine.redis("LLEN", QUEUE_KEY))
        position = await self.machine.redis("LPOS", QUEUE_KEY, self._newest_due or b"", "RANK", -1)
        return 0 if position is None else int(position) + 1

    async def measure(self, tick: TickFacts) -> Figures:
        try:
            lines = (await self.machine.redis("INFO", "memory")).decode().split()
        except RedisError:
            return {DOWN: 1}
        info = dict(line.split(":", 1) for line in lines if ":" in line)
        figures = {DOWN: 0, "maxmemory_percent": 100 * ratio(int(info["used_memory"]), int(info["maxmemory"]))}
        started = time.perf_counter()
        try:
            figures["queue_depth"] = await self._backlog()
        except RedisError:  # The key holds something else, and the missing signal fires its alert.
            return figures
        return figures | {"latency_ms": 1000 * (time.perf_counter() - started)}

    def write_full_config(self) -> None:
        match parse(self.machine.runtime.listen_address(SERVICES[S.CACHE].port, S.CACHE)):
            case host, port:
                listen = f"bind {host}\nport {port}"
            case path:
                listen = f'port 0\nunixsocket "{path}"\nunixsocketperm 777'
        if self.machine.runtime.is_public:
            listen += f"\nunixsocket {CLI_SOCKET}\nunixsocketperm 700"
            self.write_client_login("redis-cli", _LOGIN.format(password=self.machine.redis_passwords["operator"]))
        users = "".join(
            f"user {user} on >{self.machine.redis_passwords[user]} ~* {may}\n" for user, may in REDIS_USERS.items()
        )
        # The only primary that the file may name is a retired one. Port 0 is nobody's, on any machine.
        settings = REDIS.check(self.machine.config(S.CACHE)).replace("127.0.0.1 6380", "127.0.0.1 0")
        settings = re.sub(r"(?m)^user .*", r"\g<0> -@admin -@dangerous -@scripting", settings)
        folder = f'dir "{self.machine.runtime.inner_root}/var/lib/cache"'
        self.machine.files.write("run/cache/server.conf", f"{_BASE_CONFIG}{listen}\n{folder}\n{users}{settings}")
