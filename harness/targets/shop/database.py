"""The harness's own dealings with a stack's two Postgres servers."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import asyncpg

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import LOG_FOLDER, Runtime
from warroom.harness.targets.shop import dues
from warroom.harness.targets.shop.files import Files
from warroom.harness.targets.shop.layout import SERVICES, ServiceName
from warroom.harness.waiting import until
from warroom.services.common.stores import Connection
from warroom.services.conventions import DATABASE

DB, REPLICA = ServiceName.DB, ServiceName.REPLICA
UNREACHABLE = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
"""Asking a broken server can raise these. TimeoutError is an OSError."""
DEADLINE_S = 10
ONCALL = "oncall"
"""A person's psql logs in as this role."""

_STREAMING = "SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')"
_HELD_BACK = """SELECT EXISTS (SELECT FROM pg_stat_activity
    WHERE backend_type = 'startup' AND wait_event IN ('RecoveryApplyDelay', 'RecoveryPause'))"""
_ORDERS = """SELECT relation, new_row FROM admin.audit_trail
    WHERE relation IN ('payments', 'refunds') AND old_row IS NULL AND new_row ->> 'customer_id' = $1 ORDER BY id"""
_REPLAYING = f"SELECT ({_STREAMING}) AND NOT ({_HELD_BACK})"


async def copy_folder(source: Path, target: Path) -> None:
    # uvloop's own subprocesses fork, which is slow from a trainer that holds gigabytes. subprocess.run uses vfork.
    copy = await asyncio.to_thread(lambda: subprocess.run(["cp", "-RPp", source, target], capture_output=True))
    if copy.returncode:
        raise HarnessError(f"cannot copy the database: {copy.stderr.decode(errors='replace')[:300]}")


async def _copy_template(source: str, target: str, owner: int | None) -> None:
    """Copies the harness's own files, which hold no links and do not change, in half the time that ``cp`` takes.

    It lets the event loop run between files. A thread would spend more on taking turns than on copying.
    """
    os.mkdir(target, 0o700)
    for entry in list(os.scandir(source)):
        if entry.is_dir():
            await _copy_template(entry.path, f"{target}/{entry.name}", owner)
        else:
            _copy_file(entry.path, f"{target}/{entry.name}", owner)
            await asyncio.sleep(0)
    if owner is not None:
        os.lchown(target, owner, owner)


def _copy_file(source: str, target: str, owner: int | None) -> None:
    with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
        while os.sendfile(copy.fileno(), original.fileno(), None, 2**30):
            pass
        if owner is not None:
            os.fchown(copy.fileno(), owner, owner)


class Database:
    def __init__(self, runtime: Runtime, files: Files) -> None:
        self._runtime, self._files = runtime, files
        self.passwords: dict[str, str] = json.loads((runtime.template / "passwords.json").read_text())
        self._admins: dict[ServiceName, Connection] = {}
        self._sessions: list[Connection] = []
        self.recovery_target = ""
        self.stream_may_resume = True
        """This is true if something has changed since the replica last failed to reach the primary."""

    def folder(self, server: ServiceName) -> Path:
        return self._files.path(f"var/lib/{server}")

    def status(self, server: ServiceName) -> str:
        """Returns the state in a server's pid file, such as ``ready`` or ``stopping``, or '' if there is no file."""
        try:
            words = (self.folder(server) / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return ""
        return words[-1] if words else ""

    def system_settings(self, server: ServiceName) -> str:
        """Returns the text of the file that ``ALTER SYSTEM`` writes, which outranks the config file."""
        path = self.folder(server) / "postgresql.auto.conf"
        return path.read_text(errors="replace") if path.exists() else ""

    async def create(self, server: ServiceName) -> None:
        self._files.folder(self.folder(server).parent)
        template, owner = self._runtime.template / "data", self._runtime.file_owner
        await _copy_template(str(template), str(self.folder(server)), owner)
        if server is REPLICA:
            self._files.write("var/lib/replica/standby.signal", "")

    def close(self) -> None:
        for connection in (*self._admins.values(), *self._sessions):
            connection.terminate()

    async def connect(
        self, role: str, server: ServiceName = DB, name: str = "psql", acting_as: str = "none", **settings: str
    ) -> Connection:
        """Opens a session of a role that no service logs in as. It is closed with the stack at the latest."""
        port = SERVICES[server].port
        connection = await asyncpg.connect(
            host=str(self._runtime.socket(port).parent),
            port=port,
            database=DATABASE,
            user=role,
            password=self.passwords[role],
            ssl=False,
            timeout=DEADLINE_S,
            command_timeout=DEADLINE_S,
            max_cached_statement_lifetime=0,
            server_settings={"application_name": name, "role": acting_as, **settings},
        )
        self._sessions = [*(session for session in self._sessions if not session.is_closed()), connection]
        return connection

    async def admin(self, server: ServiceName = DB) -> Connection:
        """Returns the superuser's session. It must never touch an app table once a responder has acted."""
        if server not in self._admins or self._admins[server].is_closed():
            self._admins[server] = await self.connect(
                "postgres",
                server,
                "monitor",
                search_path="pg_catalog",
                default_transaction_read_only="off",
                synchronous_commit="local",
            )
        return self._admins[server]

    async def ask(self, query: str, *arguments: Any, server: ServiceName = DB) -> Any:
        """Runs a query as the superuser, and returns its first value."""
        return await (await self.admin(server)).fetchval(query, *arguments)

    async def answers(self, server: ServiceName) -> bool:
        try:
            return bool(await self.ask("SELECT true", server=server))
        except UNREACHABLE:
            return False

    async def orders_of(self, customer_id: int) -> dict[str, int]:
        """Returns what each recorded order takes from a customer's balance, or nothing if the primary is down."""
        try:
            written = await (await self.admin()).fetch(_ORDERS, str(customer_id))
        except UNREACHABLE:
            return {}
        return dues.debits(customer_id, [(table, json.loads(row)) for table, row in written])

    async def end_sessions(self, where: str, server: ServiceName = DB) -> None:
        """Ends the client sessions that match a condition on ``pg_stat_activity``, and waits until they are gone."""
        rows = f"FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND ({where})"
        pids = await self.ask(f"SELECT array_agg(pid), count(pg_terminate_backend(pid)) {rows}", server=server)
        await until(lambda: self.ask(f"SELECT count(*) = 0 {rows} AND pid = ANY($1)", pids, server=server), DEADLINE_S)

    async def release_locks(self, server: ServiceName) -> None:
        """Ends whatever could keep a reader of the tables waiting."""
        await self.end_sessions("state <> 'idle'", server)
        for name in await self.ask("SELECT array_agg(quote_literal(gid)) FROM pg_prepared_xacts", server=server) or ():
            await self.ask(f"ROLLBACK PREPARED {name}", server=server)

    async def await_replica(self) -> int | None:
        """Waits for the replica to catch up, unless it has stopped trying. Returns the bytes that it is behind."""
        try:
            # A heartbeat record gives a position that is flushed and is a record's end, which replay can reach.
            target = await self.ask("SELECT pg_logical_emit_message(false, 'heartbeat', '', true)")
            behind: int | None = None

            async def settled() -> bool:
                nonlocal behind
                query = "SELECT CASE WHEN pg_is_in_recovery() THEN $1 - pg_last_wal_replay_lsn() END::bigint"
                behind = await self.ask(query, target, server=REPLICA)
                return behind is None or behind <= 0 or not await self.ask(_REPLAYING, server=REPLICA)

            await until(settled, DEADLINE_S)
            if behind and behind > 0 and self.stream_may_resume and not await self.ask(_HELD_BACK, server=REPLICA):
                await self._resume_stream()
                await until(settled, DEADLINE_S)
            return None if behind is None else max(0, behind)
        except UNREACHABLE:
            return None

    async def _resume_stream(self) -> None:
        """Makes the replica try its stream again by a reload. Its retry timer is off, so a broken stack stays idle."""
        self.stream_may_resume = False
        log = self._files.path(f"{LOG_FOLDER}/replica.log")

        async def tried() -> bool:
            with log.open("rb") as file:
                file.seek(start)
                failed = re.search(rb"] (FATAL|ERROR)", file.read())
            return bool(failed or await self.ask(_STREAMING, server=REPLICA))

        for _ in range(2):  # The first failure may be that of a try which was already under way.
            if await self.ask(_STREAMING, server=REPLICA):
                return
            start = log.stat().st_size
            await self.ask("SELECT pg_reload_conf()", server=REPLICA)
            await until(tried, 3)
