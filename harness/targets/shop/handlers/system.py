"""Looking at files and processes, and changing them."""

import asyncio
import time

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.language.columns import searched_for, shortened, table
from warroom.harness.runtimes.base import LOG_FOLDER
from warroom.harness.target import ActionContext, Result
from warroom.harness.targets.shop.files import VISIBLE
from warroom.harness.targets.shop.layout import CONFIGS, ServiceName, effect_of_edit
from warroom.harness.targets.shop.stack import Stack
from warroom.observability.logs import end_of

MAX_READ_BYTES = 2**20
LOG_TAIL_CHARS = 7500
CPU_SAMPLE_S = 0.05


async def list_files(context: ActionContext[Stack], path: str = "/") -> Result:
    """Lists names alone, since a file's size would tell a changed release or a troubled log without reading it."""
    files = context.target.files
    tops = [files.visible(each) for each in (VISIBLE if path.strip("/.") in ("", "var") else [path])]
    if not all(top.exists() for top in tops):
        raise Refused(f"there is no {path}; list_files with no path shows all files")
    shown = []
    for top in tops:
        for each in (top, *sorted(top.rglob("*"))):
            name = files.logical(each)
            if each.is_file() and not each.is_symlink() and "/." not in name:
                shown.append(name)
    if not shown:
        return Result(f"There is no file under {path}.")
    return Result("\n".join(shown))


async def read_file(context: ActionContext[Stack], path: str, text: str = "") -> Result:
    files = context.target.files
    real = files.visible(path)
    if not real.is_file():
        raise Refused(f"there is no file {path}; list_files shows them all")
    lines = files.as_seen(end_of(real, MAX_READ_BYTES).decode(errors="replace")).splitlines()
    lines = [line for line in lines if text.lower() in line.lower()]
    notes = []
    if real.stat().st_size > MAX_READ_BYTES:
        notes.append(f"[only the last {MAX_READ_BYTES >> 20} MB of the file was read]")
    if not lines:
        notes.append(f"No line of {path} holds {searched_for(text)}." if text else f"{path} is empty.")
    elif real.is_relative_to(files.path(LOG_FOLDER)):
        kept = _last_that_fit(lines, LOG_TAIL_CHARS)
        if len(kept) < len(lines):
            notes.append(f"[{len(lines) - len(kept)} earlier lines left out]")
        lines = kept
    return Result("\n".join(notes + lines))


def _last_that_fit(lines: list[str], room_chars: int) -> list[str]:
    kept = []
    for line in reversed(lines):
        line = shortened(line, LOG_TAIL_CHARS // 2)
        room_chars -= len(line) + 1
        if room_chars < 0:
            break
        kept.append(line)
    return kept[::-1]


async def edit_file(context: ActionContext[Stack], path: str, old: str, new: str) -> Result:
    stack = context.target
    service = CONFIGS.get(stack.files.logical(stack.files.visible(path)))
    if service is None:
        raise Refused(f"{path} is read-only; you can edit: {', '.join(CONFIGS)}")
    text = stack.config(service)
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old not in text:
        raise StateRefused(f"{path} does not hold {shortened(old, 100)!r}; give it as cat shows it, spaces included")
    stack.write_config(service, text.replace(old, new), "edited by the responder")
    return Result(f"Replaced {text.count(old)} in {path}. {effect_of_edit(service)}", changed=True)


async def list_processes(context: ActionContext[Stack], service: ServiceName | None = None) -> Result:
    stack = context.target
    shown = [each for each in stack.processes.live() if not each.hidden]
    shown = [each for each in shown if service in (None, each.program.owner.partition("-")[0])]
    names: dict[str, list[int]] = {each.program.name: [] for each in shown}
    async with stack.processes.awake():
        started, before = time.monotonic(), await stack.runtime.usage(names)
        after = before
        if any(usage.state == "running" for usage in before.values()):  # Those asleep use no CPU to sample.
            await asyncio.sleep(CPU_SAMPLE_S)
            while time.monotonic() < started + 20 * CPU_SAMPLE_S:  # On a busy machine a turn on a core takes longer.
                after = await stack.runtime.usage(names)
                if all(now.state != "running" or now.cpu_s > before[name].cpu_s for name, now in after.items()):
                    break
                await asyncio.sleep(CPU_SAMPLE_S)
        elapsed_s = time.monotonic() - started
    rows = []
    for each in shown:
        if usage := after.get(each.program.name):
            cpu_percent = min(100, round(100 * (usage.cpu_s - before[each.program.name].cpu_s) / elapsed_s))
            rows.append(
                (each.pid, each.program.owner, cpu_percent, usage.memory_bytes >> 20, usage.state, each.command)
            )
    if not rows:
        return Result(f"No process of {service or 'the stack'} is running.")
    rows.sort(key=lambda row: (-row[2], row[0]))
    return Result(table(("pid", "instance", "cpu%", "rss_mb", "state", "command"), rows))


async def kill_process(context: ActionContext[Stack], pid: int) -> Result:
    processes = {each.pid: each for each in context.target.processes.live() if not each.hidden}
    if pid not in processes:
        raise StateRefused(
            f"the stack has no process {pid}; ps lists them. "
            "A database session ends by SQL: SELECT pg_terminate_backend(PID)"
        )
    if processes[pid].program.name == ServiceName.DB:
        context.require_approval(context.action.parse(f"restart {ServiceName.DB}"))
    await context.target.processes.kill(processes[pid])
    return Result(f"Killed {pid}: {processes[pid].command}", changed=True)
