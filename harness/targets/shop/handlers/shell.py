"""The shell action: what a command left in the stack's files and stores is checked, and judged a change or not."""

import asyncio
import contextlib
import stat
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from warroom.harness.errors import Refused
from warroom.harness.runtimes.base import LOG_FOLDER
from warroom.harness.runtimes.folders import wipe
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.files import Files
from warroom.harness.targets.shop.layout import CONFIGS, EDGE_PID_FILE, EDGE_STATE, POSTGRES, ServiceName
from warroom.harness.targets.shop.settings import MAX_CONFIG_CHARS, check_config
from warroom.harness.targets.shop.stack import Stack

SESSION_END_S = 0.25
"""Postgres is given this long to notice that a client is gone."""
_NEWEST_WRITE = "SELECT coalesce(max(id), 0) FROM admin.audit_trail"
_DISOWN_WRITES = "DELETE FROM admin.audit_trail WHERE id > $1 AND backend NOT IN (SELECT pid FROM pg_stat_activity)"
_MARKS = """SELECT pg_snapshot_xmax(pg_current_snapshot())::text,
    array(SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid())"""


async def shell(context: ActionContext[Stack], service: ServiceName, command: str) -> Result:
    stack, files = context.target, context.target.files
    if not stack.instances[service]:
        raise Refused(f"{service} has no instance")
    run = stack.runtime.shell(stack.instances[service][0].name)
    await context.begin_change()
    async with stack.processes.awake():
        etc = {files.logical(path): path.read_text("utf-8") for path in files.path("etc").rglob("*") if path.is_file()}
        logs = {path: path.stat().st_size for path in files.path(LOG_FOLDER).iterdir()}
        pages, data = _edge_state(files), await _data_marks(stack)
        try:
            async with _trusting_only_services(stack), stack.provider.disowning():
                outcome = await run(command)
        finally:
            edited, undone = _check_etc(files, etc)
            # The harness reads and replaces files among the logs, and must find nothing there that would trip it.
            for made in set(_reopened(files.path(LOG_FOLDER), depth=0)) - logs.keys():
                wipe(made)
            pages_now = _edge_state(files)
            for made in pages_now.keys() - pages.keys():  # Or command after command could fill the disk.
                wipe(made)
        changed = (
            edited
            or outcome.altered_programs
            or pages_now != pages
            or any(not path.is_file() or path.stat().st_size < size for path, size in logs.items())
            or not data <= await _data_marks(stack)
        )
    notes = (f"[{note}]" for note in outcome.notes + undone[:3])
    return Result("\n".join(filter(None, (outcome.output.rstrip("\n"), *notes))), changed)


@contextlib.asynccontextmanager
async def _trusting_only_services(stack: Stack) -> AsyncIterator[None]:
    """Disowns the writes of sessions that end with the command, which may have used a service's password."""
    database, newest = stack.database, None
    with contextlib.suppress(*UNREACHABLE):
        newest = await database.ask(_NEWEST_WRITE)
    try:
        yield
    finally:
        with contextlib.suppress(*UNREACHABLE):
            if newest is not None and await database.ask(_NEWEST_WRITE) > newest:
                await asyncio.sleep(SESSION_END_S)
                await database.ask(_DISOWN_WRITES, newest)


def _reopened(folder: Path, depth: int = 4) -> Iterator[Path]:
    """Yields the plain files under a folder, made readable again. It removes links, pipes and the like."""
    folder.chmod(0o755)
    for path in list(folder.iterdir()):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode) and depth:
            yield from _reopened(path, depth - 1)
        elif stat.S_ISREG(mode):
            path.chmod(0o644)
            yield path
        else:
            wipe(path)


def _check_etc(files: Files, before: dict[str, str]) -> tuple[bool, list[str]]:
    """Keeps the edits that ``edit_file`` would allow, and undoes all else. Returns whether any was kept, and notes."""
    now = {files.logical(path): path for path in _reopened(files.path("etc"))}
    edited, notes = False, []
    wanted = dict(before)
    for name in sorted(before.keys() | now.keys()):
        text = None
        if name in now:
            with now[name].open(encoding="utf-8", errors="replace") as file:
                text = file.read(len(before.get(name, "")) + MAX_CONFIG_CHARS + 1)
        if text == before.get(name):
            continue
        try:
            if name not in CONFIGS or text is None:
                raise Refused("only edits to the services' config files are kept")
            check_config(CONFIGS[name], text)
        except Refused as refusal:
            notes.append(f"the change to {ascii(name)[1:-1][:80]} was undone: {refusal}"[:300])
        else:
            wanted[name], edited = text, True
    # Laid anew, because a folder or a hard link may stand where the harness will write a file.
    for path in files.path("etc").iterdir():
        wipe(path)
    for name, text in wanted.items():
        files.write(name, text)
    return edited, notes


def _edge_state(files: Files) -> dict[Path, int]:
    """Returns when each file of the edge's own, such as a cached page, was written."""
    written = {path: path.stat().st_mtime_ns for path in _reopened(files.path(EDGE_STATE))}
    if (pid_file := files.path(EDGE_PID_FILE)).is_dir():  # The next start must be able to unlink it.
        wipe(pid_file)
    return written


async def _data_marks(stack: Stack) -> set[object]:
    """Returns facts that all still hold later, unless a store took a write or a database session was ended."""
    journal = stack.files.path(f"var/lib/{ServiceName.CACHE}").rglob("*.aof")
    marks: set[object] = {(path, path.stat().st_size) for path in journal}
    marks.add((stack.provider.name, len(await stack.provider.statement()), len(await stack.provider.deliveries())))
    for server in filter(stack.runtime.running, POSTGRES):
        with contextlib.suppress(*UNREACHABLE):
            next_transaction, sessions = await (await stack.database.admin(server)).fetchrow(_MARKS)
            marks |= {(server, pid) for pid in sessions}
            if server is ServiceName.DB:
                marks.add(next_transaction)
    return marks
