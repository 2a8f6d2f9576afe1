"""SQL statements. Each is tried with read-only rights first: what those allow is a look, not a change."""

import asyncio
import contextlib

import asyncpg

from warroom.harness.errors import Refused
from warroom.harness.language.columns import shortened, table
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.handlers import sql_text
from warroom.harness.targets.shop.layout import POSTGRES, ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until
from warroom.services.common.stores import Connection

SQL_DEADLINE_S = 3
MAX_ROWS = 50
MAX_CELL_CHARS = 300
MAX_RESULT_CHARS = 2**20
MAX_DATABASE_BYTES = 96 * 2**20
_NEEDS_MORE_RIGHTS = (
    asyncpg.InsufficientPrivilegeError,
    asyncpg.ReadOnlySQLTransactionError,
    asyncpg.ActiveSQLTransactionError,
)
_TELLS_NOTHING = (asyncpg.PostgresSyntaxError, asyncpg.InsufficientPrivilegeError)
"""A statement that is refused for its form or for permissions is no try."""


async def _execute(connection: Connection, query: str, only_looks: bool) -> str:
    """Runs a statement. A look is never committed, and may lock rows, which shows who else holds them."""
    statement = await connection.prepare(query)
    header = [column.name for column in statement.get_attributes()]
    if not header and not only_looks:  # VACUUM and its like cannot run in a transaction.
        await statement.fetch()
        return str(statement.get_statusmsg())
    transaction = connection.transaction(readonly=only_looks and not sql_text.locks_rows(query))
    await transaction.start()
    if not header:
        await statement.fetch()
        return str(statement.get_statusmsg())
    rows: list[list[str]] = []
    size, cursor = 0, await statement.cursor()
    while len(rows) <= MAX_ROWS and size <= MAX_RESULT_CHARS and (record := await cursor.fetchrow()) is not None:
        cells = ["" if value is None else str(value) for value in record]
        rows.append([" ".join(shortened(cell, MAX_CELL_CHARS).splitlines()) for cell in cells])
        size += sum(map(len, cells))
    cut = len(rows) > MAX_ROWS or size > MAX_RESULT_CHARS
    if not only_looks:
        if cut:  # The rows that are not shown may have effects too.
            await cursor.forward(2**31 - 1)
        await transaction.commit()
    return f"{table(header, rows[:MAX_ROWS])}\n({'cut here: more rows may follow' if cut else f'{len(rows)} rows'})"


async def _as_role(stack: Stack, role: str, server: ServiceName, query: str, *, only_looks: bool) -> str:
    """Runs a statement in a session of its own, which is ended from outside if it outlasts the deadline."""
    database = stack.database
    connection = await database.connect(role, server, default_transaction_read_only="off", synchronous_commit="local")
    warnings: list[str] = []
    connection.add_log_listener(lambda _, message: warnings.append(f"{message.severity}: {message.message}"))
    work = asyncio.ensure_future(_execute(connection, query, only_looks))
    try:
        if not (await asyncio.wait([work], timeout=SQL_DEADLINE_S))[0]:
            await database.end_sessions(f"pid = {connection.get_server_pid()}", server)
            raise TimeoutError(f"the statement was stopped after {SQL_DEADLINE_S} s")
        output = work.result()
        # ANALYZE, for one, only warns of what it may not do.
        if only_looks and any("permission denied" in warning for warning in warnings):
            raise asyncpg.InsufficientPrivilegeError(warnings[0])
        return "\n".join((*warnings[:5], output))
    finally:
        connection.terminate()
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)


def _explain(error: Exception) -> str:
    if isinstance(error, ConnectionRefusedError | FileNotFoundError):
        return "the server is not accepting connections"
    if "multiple commands" in str(error):
        return "that is several statements; send one in each action, with no BEGIN or COMMIT"
    return str(error) or type(error).__name__


async def run_sql(context: ActionContext[Stack], query: str, service: ServiceName = ServiceName.DB) -> Result:
    stack = context.target
    if service not in POSTGRES:
        raise Refused(f"{service} is no database; choose from: {', '.join(POSTGRES)}")
    query = sql_text.statement_in(query)
    try:
        role = "operator" if sql_text.looks_as_operator(query) else "reader"
        return Result(await _as_role(stack, role, service, query, only_looks=True))
    except _NEEDS_MORE_RIGHTS:
        pass
    except Exception as error:  # The driver raises all sorts for what it cannot decode.
        tried = not sql_text.reads(query) and not isinstance(error, _TELLS_NOTHING)
        return Result("", error=_explain(error), tried=tried)

    await context.begin_change()
    if sql_text.reloads_settings(query):
        stack.drivers[service].write_full_config()  # The server reads this file, and not the one that was edited.
    try:
        size = await stack.database.ask("SELECT pg_database_size(current_database())", server=service)
        if size > MAX_DATABASE_BYTES and not sql_text.frees_space(query):
            raise Refused(f"the database is over its {MAX_DATABASE_BYTES >> 20} MB; DROP, TRUNCATE or VACUUM first")
        result = Result(await _as_role(stack, "operator", service, query, only_looks=False), changed=True)
    except Refused:
        raise
    except Exception as error:
        changed = sql_text.outlives_failure(query)
        result = Result("", changed, _explain(error), tried=not changed and not isinstance(error, _TELLS_NOTHING))
    await _let_signals_land(stack, service, query)
    return result


async def _let_signals_land(stack: Stack, server: ServiceName, query: str) -> None:
    """Waits for the backends that were told to end, since the tick must not race them."""

    async def landed() -> bool:
        pids = await stack.database.ask("SELECT array_agg(pid) FROM pg_stat_activity", server=server)
        await asyncio.sleep(0.02)
        return bool(pids == await stack.database.ask("SELECT array_agg(pid) FROM pg_stat_activity", server=server))

    if sql_text.may_signal(query):
        with contextlib.suppress(*UNREACHABLE):
            await until(landed, 1)
