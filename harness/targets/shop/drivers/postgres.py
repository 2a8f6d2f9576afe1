"""The driver of Postgres, both the primary and the replica."""

import signal
import time
from dataclasses import replace
from importlib.resources import files

from warroom.harness.records.topology import DOWN
from warroom.harness.runtimes.base import Placement, Program
from warroom.harness.targets.shop.database import ONCALL, UNREACHABLE
from warroom.harness.targets.shop.drivers.base import Driver, Figures, TickFacts, ratio
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import START_DEADLINE_S, Instance, Machine
from warroom.harness.targets.shop.settings import POSTGRES
from warroom.harness.waiting import until
from warroom.services.address import for_postgres
from warroom.services.conventions import DATABASE

_BASE_CONFIG = files("warroom.services.db").joinpath("base.conf").read_text()
_LOGIN = f"export PGHOST=127.0.0.1 PGDATABASE={DATABASE} PGUSER={ONCALL} " + "PGPORT={port} PGPASSWORD={password}\n"
_PRIMARY = """
SELECT count(*)::float AS connections,
    (100.0 * count(*) / (current_setting('max_connections')::int - 4))::float AS connections_percent,
    count(*) FILTER (WHERE state LIKE 'idle in transaction%')::float AS idle_in_transaction,
    count(*) FILTER (WHERE wait_event_type = 'Lock')::float AS lock_waits,
    (SELECT coalesce(max(pg_current_wal_lsn() - restart_lsn), 0) / 1048576 FROM pg_get_replication_slots())::float
        AS wal_kept_mb,
    array_agg(pid) AS pids,
    (SELECT array_agg(ARRAY[queryid, calls, shared_blks_hit + shared_blks_read]) FROM admin.pg_stat_statements(false)
        WHERE userid IN (SELECT r.oid FROM pg_authid r, pg_authid app
            WHERE app.rolname LIKE '%\\_app' AND pg_has_role(app.oid, r.oid, 'MEMBER'))) AS statements
FROM pg_stat_get_activity(NULL) WHERE backend_type = 'client backend'
"""


class PostgresDriver(Driver):
    reloads = True

    def __init__(self, machine: Machine, service: S) -> None:
        super().__init__(machine, service)
        self._statements: dict[int, tuple[int, int]] = {}

    @classmethod
    def placement(cls, service: S) -> Placement:
        """Lets each server write to all of var/lib, since a failover moves one's folder into the other's place."""
        socket_name = f".s.PGSQL.{service.declared.port}"
        return replace(super().placement(service), is_store=True, state_folder="var/lib", socket_name=socket_name)

    async def create(self) -> None:
        await self.machine.database.create(self.service)

    def program(self, instance: Instance) -> Program:
        self.write_full_config()
        if self.machine.runtime.is_public:
            password = self.machine.database.passwords[ONCALL]
            self.write_client_login("psql", _LOGIN.format(port=instance.port, password=password))
        data = f"{self.machine.runtime.inner_root}/var/lib/{self.service}"
        program = self.server_program("bin/postgres", "-D", data, "-c", f"config_file={self.full_config}")
        # SIGKILL would leave its children and shared memory behind.
        return replace(program, stop_signal=signal.SIGINT, kill_signal=signal.SIGQUIT, data_limit_mb=96)

    async def is_ready(self, instance: Instance) -> bool:
        """Asks the pid file first, since knocking too early would fill the log with refusals."""
        database = self.machine.database
        return database.status(self.service) in ("ready", "standby") and await database.answers(self.service)

    def settings_files(self) -> str:
        return super().settings_files() + self.machine.database.system_settings(self.service)

    async def reload(self, keys: list[str]) -> bool:
        database, server = self.machine.database, self.service
        if not await database.answers(server):
            return False
        self.write_full_config()
        for key in keys:  # ALTER SYSTEM would outrank the file.
            await database.ask(f"ALTER SYSTEM RESET {key}", server=server)
        loaded = "SELECT pg_conf_load_time()"
        before = await database.ask(loaded, server=server)
        await self.machine.runtime.signal(server, signal.SIGHUP)
        return await until(lambda: database.ask(f"{loaded} > $1", before, server=server), START_DEADLINE_S)

    async def measure(self, tick: TickFacts) -> Figures:
        if self.service.declared.role == "primary":
            return await self._measure_primary()
        if tick.lag_bytes is not None:
            return {DOWN: 0, "lag_bytes": tick.lag_bytes}
        return {DOWN: 0 if await self.machine.database.answers(self.service) else 1}

    async def _measure_primary(self) -> Figures:
        try:
            admin = await self.machine.database.admin()
            started = time.perf_counter()
            figures = dict(await admin.fetchrow(_PRIMARY))
        except UNREACHABLE:
            return {DOWN: 1}
        self.helper_pids = figures.pop("pids")
        earlier, self._statements = self._statements, {}
        for query_id, calls, buffers in figures.pop("statements") or ():
            calls_so_far, buffers_so_far = self._statements.get(query_id, (0, 0))
            self._statements[query_id] = (calls_so_far + calls, buffers_so_far + buffers)
        gains = []
        for query_id, (calls, buffers) in self._statements.items():
            calls_before, buffers_before = earlier.get(query_id, (0, 0))
            if calls < calls_before:  # After a restart the counts begin again.
                calls_before, buffers_before = 0, 0
            gains.append((calls - calls_before, buffers - buffers_before))
        return figures | {
            DOWN: 0,
            "latency_ms": 1000 * (time.perf_counter() - started),
            "queries": sum(calls for calls, _ in gains),
            "buffers_per_query": max((ratio(buffers, calls) for calls, buffers in gains), default=0),
        }

    def write_full_config(self) -> None:
        server = self.service
        port, primary_port = SERVICES[server].port, SERVICES[S.DB].port
        host, _ = for_postgres(self.machine.runtime.listen_address(port, server))
        primary_host, _ = for_postgres(self.machine.runtime.address(primary_port))
        tcp, folder = ("", host) if host.startswith("/") else (host, "")
        listen = f"listen_addresses = '{tcp}'\nunix_socket_directories = '{folder}'"
        password = self.machine.database.passwords["replicator"]
        primary = f"host=''{primary_host}'' port={primary_port} user=replicator password={password}"
        self.machine.files.write(
            f"run/{server}/server.conf",
            f"{_BASE_CONFIG}{listen}\nport = {port}\n"
            f"primary_conninfo = '{primary} application_name=replica sslmode=disable gssencmode=disable'\n"
            f"{self.machine.database.recovery_target}{POSTGRES.check(self.machine.config(server))}",
        )
