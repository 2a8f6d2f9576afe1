"""Connections to Postgres and Redis."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import asyncpg
from pydantic import Field

from warroom.services.address import for_postgres
from warroom.services.common import pauses
from warroom.services.common.host import Settings
from warroom.services.common.leases import Lease, Leases
from warroom.services.common.resp import RedisClient
from warroom.services.common.web import Service
from warroom.services.conventions import DATABASE

Connection = Any
"""This stands for ``asyncpg.Connection``, since the library ships no types."""


class StoreSettings(Settings):
    db_password: str = Field(max_length=100)
    db_pool_size: int = Field(10, ge=1, le=50)
    db_lock_timeout_ms: int = Field(25, ge=1, le=250)
    cache_password: str = Field("app-4c1d9e", max_length=100)


class PoolExhausted(Exception):
    pass


DATABASE_ERRORS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError, PoolExhausted)


class Pool:
    """Connections to one Postgres server, of which at most ``db_pool_size`` are out at once."""

    def __init__(self, service: Service, server: str, config: Callable[[], StoreSettings]) -> None:
        self._service, self._server, self._config = service, server, config
        self._idle: list[Connection] = []
        self._taken: dict[Connection, Lease] = {}
        self._leases = Leases()
        in_use = service.gauge(f"{server}_pool_in_use", f"Connections to {server} that are checked out")
        in_use.set_function(lambda: len(self._leases))

    async def acquire(self) -> Connection:
        config = self._config()
        lease = await self._leases.take(config.db_pool_size)
        if lease is None:
            raise PoolExhausted(f"no free connection to {self._server}: {len(self._leases)} in use")
        self._idle = [connection for connection in self._idle if not connection.is_closed()]
        try:
            connection = self._idle.pop() if self._idle else await self._connect(config)
        except BaseException:
            self._leases.give_back(lease)
            raise
        self._taken[connection] = lease
        return connection

    async def _connect(self, config: StoreSettings) -> Connection:
        host = self._service.host
        server, port = for_postgres(host.address(self._server))
        return await asyncpg.connect(
            host=server,
            port=port,
            database=DATABASE,
            user=f"{host.service}_app",
            password=config.db_password,
            ssl=False,
            timeout=3,
            max_cached_statement_lifetime=0,
            server_settings={
                "application_name": host.instance,
                "lock_timeout": str(config.db_lock_timeout_ms),
                "statement_timeout": "1500",
            },
        )

    def release(self, connection: Connection) -> None:
        """Takes a connection back. One in a transaction is closed, so no later caller inherits its work or locks."""
        self._leases.give_back(self._taken.pop(connection))
        if connection.is_closed() or connection.is_in_transaction():
            connection.terminate()
        else:
            self._idle.append(connection)

    @asynccontextmanager
    async def connection(self, purpose: str) -> AsyncIterator[Connection]:
        with self._service.log.span(purpose, self._server):
            connection = await self.acquire()
            try:
                async with pauses.counting(connection) as counted:
                    yield counted
            except (asyncio.CancelledError, TimeoutError):
                connection.terminate()  # A statement may still be under way, and could yet begin a transaction.
                raise
            finally:
                self.release(connection)


class Cache:
    """Runs one Redis command a call, with the password that the config holds now."""

    def __init__(self, service: Service, config: Callable[[], StoreSettings]) -> None:
        self._host, self._config = service.host, config
        self._password: str | None = None

    def key(self, name: str) -> str:
        """Returns the key of a cached value, in the namespace that the platform has given to the shop."""
        return f"{self._host.endpoints()['cache'][0]['namespace']}{name}"

    async def __call__(self, *command: Any) -> Any:
        await pauses.before_call()
        password = self._config().cache_password
        if password != self._password:
            self._password = password
            self._client = RedisClient(self._host.address("cache"), "app", password, timeout_s=1.5)
        return await self._client(*command)
