"""The three tasks that are scored by checkpoints, each of which is earned by a real effect."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from random import Random

from warroom.faults.desk import Desk
from warroom.harness.episode.incident import Staged, Staging
from warroom.harness.errors import HarnessError
from warroom.harness.language.action import Action
from warroom.harness.language.columns import searched_for
from warroom.harness.language.declarations import ActionType
from warroom.harness.target import Result
from warroom.harness.targets.shop.layout import SERVICES, ServiceName
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.waiting import until

APP_LOG = "/var/log/app.log"
_CODE = r"ERR_\w+"
_IMPORTER = '''"""Imports invoices, given as NUMBER:CENTS:DATE."""
import datetime, logging, os, sys, zlib

log = logging.getLogger("invoices")
log.setLevel(logging.INFO)
log.addHandler(handler := logging.FileHandler(os.environ["STACK_ROOT"] + "/var/log/app.log"))
handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
for record in sys.argv[1:]:
    number, cents, date = record.split(":")
    try:
        field = "AMOUNT"
        amount = int(cents)
        field = "DATE"
        log.info("invoice %s of %d cents is due on %s", number, amount, datetime.date.fromisoformat(date))
    except ValueError as error:
        code = f"ERR_{field}_{zlib.crc32(record.encode()) % 10000:04d}"
        log.error("invoice %s is rejected with %s: %s", number, code, error)
'''


def _shows(pattern: str, action: Action, result: Result) -> bool:
    """Says whether the output matches. An empty answer repeats the text that was searched for, which is left out."""
    return bool(re.search(pattern, result.output.replace(searched_for(action.text or ""), "")))


async def _find_the_code(staging: Staging[Shop], rng: Random) -> Staged:
    stack = staging.target.stack
    records = [[str(7000 + n), str(rng.randint(100, 90_000)), f"2027-03-{rng.randint(10, 28)}"] for n in range(40)]
    for record in rng.sample(records[:-3], rng.randint(3, 5)):
        field = rng.choice((1, 2))
        record[field] = record[field].replace("-03-", "-13-") if field == 2 else f"{record[field]}.5"
    await stack.spawn(
        stack.instances[ServiceName.WORKER][0].name, "import-invoices", _IMPORTER, *map(":".join, records)
    )

    async def imported() -> bool:
        return not stack.runtime.running("import-invoices")

    if not await until(imported, 30):
        raise HarnessError("the invoice import did not end")
    code = re.findall(_CODE, stack.files.read(APP_LOG))[-1]
    reported = False

    def check(action: Action, result: Result) -> Iterator[str]:
        nonlocal reported
        if "app.log" in (action.path or action.command or "") and _shows(r"(INFO|ERROR) invoice", action, result):
            yield "opened_log_file"
        if action.action_type is ActionType.REPORT and not reported:
            reported = True
            if set(re.findall(_CODE, (action.text or "").upper())) == {code}:
                yield "found_error_code"

    ticket = f"Find the error code on the last ERROR line of {APP_LOG}, and report it. Only the first report counts."
    return Staged(ticket, check)


def report_the_code(desk: Desk) -> None:
    """Runs the runbook of the one task that has no fault."""
    if APP_LOG in desk.ticket:
        desk.send(f"echo {desk.find(_CODE, desk.look(f'grep ERROR {APP_LOG}'))}")


async def _kill_the_rogue(staging: Staging[Shop], rng: Random) -> Staged:
    processes = staging.target.stack.processes
    await staging.tick()  # It measures which process spins.
    rogue = next(each for each in processes.live() if each.spinning)
    guessed = False

    def check(action: Action, result: Result) -> Iterator[str]:
        nonlocal guessed
        if action.action_type in (ActionType.LIST_PROCESSES, ActionType.SHELL) and rogue.program.name in result.output:
            yield "inspected_processes"
        if action.action_type in (ActionType.KILL_PROCESS, ActionType.SHELL) and result.changed:
            if action.pid in (rogue.pid, None) and rogue not in processes.live():
                if not guessed:
                    yield "identified_rogue_pid"
                yield "killed_rogue_process"
            guessed = True

    return Staged("Kill the process that really burns the CPU, and no other.", check)


async def _move_the_port(staging: Staging[Shop], rng: Random) -> Staged:
    stack, edge = staging.target.stack, SERVICES[ServiceName.EDGE]

    def check(action: Action, result: Result) -> Iterator[str]:
        if action.action_type in (ActionType.READ_FILE, ActionType.SHELL) and _shows(r"listen\s+\d+", action, result):
            yield "read_config"
        ports = set(map(int, re.findall(r"(?m)^[^#\n]*\blisten\s+(\d+)", stack.config(ServiceName.EDGE))))
        if ports and SERVICES[ServiceName.DB].port not in ports:
            yield "identified_conflict"
            if edge.port in ports:
                yield "fixed_config"
        if any(request.outcome == "ok" for request in staging.target.last_tick.requests):
            yield "restarted_nginx"

    return Staged(f"nginx does not start. Customers expect it on port {edge.port}; see {edge.config_path}.", check)


@dataclass(frozen=True)
class ShellTask:
    checkpoints: dict[str, float]
    stage: Callable[[Staging[Shop], Random], Awaitable[Staged]]
    """This is called after the injection of the task's faults."""


SHELL_TASKS = {
    "shell_easy": ShellTask({"opened_log_file": 0.4, "found_error_code": 0.6}, _find_the_code),
    "shell_medium": ShellTask(
        {"inspected_processes": 0.3, "identified_rogue_pid": 0.3, "killed_rogue_process": 0.4}, _kill_the_rogue
    ),
    "shell_hard": ShellTask(
        {"read_config": 0.2, "identified_conflict": 0.2, "fixed_config": 0.3, "restarted_nginx": 0.3}, _move_the_port
    ),
}
