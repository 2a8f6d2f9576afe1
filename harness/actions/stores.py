"""SQL and Redis commands. Each is tried with read-only rights first: what those allow is a look, not a change."""

import asyncio
import contextlib
import re
import shlex
from typing import Any

import asyncpg
from redis import RedisError
from redis.exceptions import NoPermissionError

from warroom.harness.actions.columns import table
from warroom.harness.actions.scene import Result, Scene, action
from warroom.harness.database import UNREACHABLE
from warroom.harness.errors import Refused
from warroom.harness.stack import Stack
from warroom.harness.waiting import until
from warroom.services.common.stores import Connection
from warroom.services.layout import POSTGRES, QUEUE_KEY, ServiceName

SQL_DEADLINE_S = 3
MAX_ROWS = 50
MAX_CELL_CHARS = 300
MAX_DATABASE_BYTES = 96 * 2**20
_NEEDS_MORE_RIGHTS = (
    asyncpg.InsufficientPrivilegeError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.ActiveSQLTransactionError,
)
_SURVIVES_ROLLBACK = re.compile(
    r"pg_(terminate|cancel|promote|reload|wal_replay)|(set|next)val|drop_replication_slot|concurrently"
    r"|u&|_to_xml|ts_stat|ts_rewrite",  # These could spell any of the others.
    re.IGNORECASE,
)


async def _execute(connection: Connection, query: str, read_only: bool) -> str:
    statement = await connection.prepare(query)
    header = [column.name for column in statement.get_attributes()]
    if not header and not read_only:  # VACUUM and its like cannot run in a transaction.
        await statement.fetch()
        return str(statement.get_statusmsg())
    async with connection.transaction(readonly=read_only):
        if not header:
            await statement.fetch()
            return str(statement.get_statusmsg())
        rows, size, cursor = [], 0, await statement.cursor()
        while record := await cursor.fetchrow():
            cells = ["" if value is None else str(value) for value in record]
            rows.append([" ".join(cell[:MAX_CELL_CHARS].splitlines()) for cell in cells])
            size += sum(map(len, cells))
            if len(rows) > MAX_ROWS or size > 2**20:
                if not read_only:  # The rows that are not shown may have effects too.
                    await cursor.forward(2**31 - 1)
                return f"{table(header, rows[:MAX_ROWS])}\n(cut here: more rows may follow)"
    return f"{table(header, rows)}\n({len(rows)} rows)"


async def _as_role(stack: Stack, role: str, server: ServiceName, query: str) -> str:
    """In a session of its own, which is ended from outside if it outlasts the deadline."""
    database = stack.database
    connection = await database.connect(role, server, default_transaction_read_only="off", synchronous_commit="local")
    warnings: list[str] = []
    connection.add_log_listener(lambda _, message: warnings.append(f"{message.severity}: {message.message}"))
    work = asyncio.ensure_future(_execute(connection, query, read_only=role == "reader"))
    try:
        if not (await asyncio.wait([work], timeout=SQL_DEADLINE_S))[0]:
            await database.end_sessions(f"pid = {connection.get_server_pid()}", server)
            raise TimeoutError(f"the statement was stopped after {SQL_DEADLINE_S} s")
        output = work.result()
        # ANALYZE, for one, only warns of what it may not do.
        if role == "reader" and any("permission denied" in warning for warning in warnings):
            raise asyncpg.InsufficientPrivilegeError(warnings[0])
        return "\n".join((*warnings[:5], output))
    finally:
        connection.terminate()
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


def _explain(error: Exception) -> str:
    if isinstance(error, ConnectionRefusedError | FileNotFoundError):
        return "the server is not accepting connections"
    return str(error) or type(error).__name__


@action
async def run_sql(scene: Scene, query: str, service: ServiceName = ServiceName.DB) -> Result:
    stack = scene.stack
    if service not in POSTGRES:
        raise Refused(f"{service} is no database; choose from: {', '.join(POSTGRES)}")
    if re.match(r"\W*copy\b", query, re.IGNORECASE):
        raise Refused("COPY is not available; use SELECT or INSERT")
    try:
        return Result(await _as_role(stack, "reader", service, query))
    except _NEEDS_MORE_RIGHTS:
        pass
    except (*UNREACHABLE, ValueError, OverflowError) as error:
        raise Refused(_explain(error)) from None

    scene.permit()
    try:
        size = await stack.database.ask("SELECT pg_database_size(current_database())", server=service)
        if size > MAX_DATABASE_BYTES and not re.match(r"\s*(drop|truncate|vacuum)\b", query, re.IGNORECASE):
            raise Refused(f"the database is over its {MAX_DATABASE_BYTES >> 20} MB; DROP, TRUNCATE or VACUUM first")
        output = await _as_role(stack, "operator", service, query)
    except Refused:
        raise
    except (*UNREACHABLE, ValueError, OverflowError) as error:
        return Result("", changed=bool(_SURVIVES_ROLLBACK.search(query)), error=_explain(error))
    await _let_signals_land(stack, service, query)
    return Result(output, changed=True)


async def _let_signals_land(stack: Stack, server: ServiceName, query: str) -> None:
    """A backend that was told to end needs a turn on a core to do so, and the tick must not race it."""

    async def landed() -> bool:
        pids = await stack.database.ask("SELECT array_agg(pid) FROM pg_stat_activity", server=server)
        await asyncio.sleep(0.02)
        return bool(pids == await stack.database.ask("SELECT array_agg(pid) FROM pg_stat_activity", server=server))

    if _SURVIVES_ROLLBACK.search(query):
        with contextlib.suppress(*UNREACHABLE):
            await until(landed, 1)


def _render(reply: Any) -> str:
    if isinstance(reply, list):
        lines = [_render(each)[:MAX_CELL_CHARS] for each in reply[: 2 * MAX_ROWS]]
        return "\n".join(lines + [f"(cut here: {len(reply)} in all)"] * (len(reply) > len(lines))) or "(empty)"
    return "(nil)" if reply is None else reply.decode(errors="replace") if isinstance(reply, bytes) else str(reply)


async def _redis(stack: Stack, *command: Any) -> Any:
    try:
        return await stack.redis(*command, user="operator")
    except RedisError as error:
        raise Refused(f"Redis: {error}") from None


@action
async def run_redis(scene: Scene, command: str) -> Result:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise Refused(f"cannot split the command: {error}") from None
    # These would change the session itself, and need no rights.
    if not words or not words[0].isidentifier() or words[0].lower() in ("auth", "hello", "reset", "quit"):
        raise Refused("that is not a Redis command that you can run; try INFO, SCAN 0 or LLEN KEY")
    try:
        return Result(_render(await scene.stack.redis(*words, user="reader")))
    except NoPermissionError:
        pass
    except RedisError as error:
        raise Refused(f"Redis: {error}") from None
    scene.permit()
    return Result(_render(await _redis(scene.stack, *words)), changed=True)


@action
async def clear_cache(scene: Scene, prefix: str = "") -> Result:
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", prefix.removesuffix("*")) + "*"
    keys = await _redis(scene.stack, "KEYS", pattern)
    for start in range(0, len(keys), 1000):
        await _redis(scene.stack, "DEL", *keys[start : start + 1000])
    return Result(f"Deleted {len(keys)} keys.", changed=True)


@action
async def clear_queue(scene: Scene) -> Result:
    depth = await _redis(scene.stack, "LLEN", QUEUE_KEY)
    await _redis(scene.stack, "DEL", QUEUE_KEY)
    return Result(f"Deleted {depth} messages.", changed=True)
