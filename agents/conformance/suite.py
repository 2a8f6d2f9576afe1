"""The one suite that every fault and every task must pass."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from warroom.env_api.library import run, shared_pool
from warroom.env_api.session import Session
from warroom.faults.application import Draw
from warroom.faults.desk import Desk, Over
from warroom.faults.draw import draw
from warroom.faults.fault import Fault
from warroom.faults.generated.fault import Generated
from warroom.faults.reference import reference
from warroom.faults.registry import built_in, faults
from warroom.faults.shop import SHOP
from warroom.harness.episode.incident import Staged, Staging
from warroom.harness.grading.diagnosis import diagnose
from warroom.harness.records.history import History
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options
from warroom.harness.targets.shop.files import VISIBLE
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.stack import Stack

SPARE_STEPS = 200
RESTART_ORDER = ("db", "replica", "cache", "auth", "payments", "worker", "gateway", "edge")


class _Claimed(Exception):
    pass


class _LookOnly(Desk):
    def do(self, line: str, cause: str = "") -> bool:
        raise _Claimed(line)


class _NeverPausing(Desk):
    def do(self, line: str, cause: str = "") -> bool:
        return line.startswith("pause ") or super().do(line, cause)


def play(drawn: Draw, runtime: str, player: Callable[[Desk], object], max_steps: int | None = None) -> History:
    """Plays one episode of a draw, and returns its graded history."""
    if max_steps:
        rules = drawn.incident.rules.model_copy(update={"max_steps": max_steps})
        drawn = dataclasses.replace(drawn, incident=dataclasses.replace(drawn.incident, rules=rules))
    session = Session(SHOP, shared_pool(runtime))

    def step(action: Any) -> Observation:
        return run(session.step(action)).observation

    try:
        with contextlib.suppress(Over):
            player(Desk(run(session.begin(drawn)), step))
        run(session.grade())
        return session.episode.history
    finally:
        run(session.close())


def _is_generated(drawn: Draw) -> bool:
    return drawn.incident.rules.limits.whole_hold


def _won(history: History) -> bool:
    assert history.grade
    if history.failure:
        raise RuntimeError(history.failure)
    return history.grade.recovered and history.grade.safe


def _describe(history: History) -> str:
    lines = [""]
    for step in history.steps:
        error = step.observation.error
        lines.append(f"{step.action} -> {error}" if error else str(step.action))
    if history.grade:
        lines += history.grade.reasons
    return "\n    ".join(lines)


def _diagnosis_is_right(history: History) -> Iterator[str]:
    """Yields a problem unless the runbooks pointed at each fault and at nothing else. A plug-in's may give its name."""
    diagnosis = diagnose(history.filed, history.rules)
    if diagnosis.missed or diagnosis.wrong:
        yield f"the runbooks blame {history.filed}, and the faults accept {history.rules.places}"
    for name in built_in().keys() & history.filed:
        yield f"the runbook of {name} blames no place, and a drawn task takes no name"


def _runbook_wins(drawn: Draw, runtime: str) -> Iterator[str]:
    history = play(drawn, runtime, lambda desk: reference(desk, [type(fault) for fault in drawn.faults]))
    if not _won(history):
        yield f"the runbook does not win:{_describe(history)}"
    elif any(step.observation.error and step.changed for step in history.steps) and len(drawn.faults) == 1:
        yield f"a change of the runbook went wrong:{_describe(history)}"
    elif history.steps[-1].observation.error:
        yield f"the runbook's diagnosis is refused:{_describe(history)}"
    elif history.rules.scoring == "weighted":
        yield from _diagnosis_is_right(history)
    if _is_generated(drawn):  # How much there is to put right, and whether it pages, depends on the world.
        return
    changes = sum(step.changed for step in history.steps)
    if len(drawn.faults) == 1 and changes != history.rules.par:
        yield f"par is {history.rules.par}, and the runbook made {changes} changes"
    assert history.first_observation
    firing = {alert.alert_id for alert in history.first_observation.alerts}
    if len(drawn.faults) == 1:
        [fault] = drawn.faults
        shows = firing & set(fault.family.alerts) if fault.family.alerts else fault.ticket
        if not shows:
            yield f"it shows as {sorted(firing)}, not as its family does: {fault.family.alerts or 'by a ticket'}"


def _looking_cures_nothing(drawn: Draw, runtime: str) -> Iterator[str]:
    """Yields a problem if waiting cures the fault, another fault's runbook claims it, or the answer can be read."""
    problems: list[str] = []
    options = drawn.incident.options

    def look_everywhere(desk: Desk) -> None:
        onlooker = _LookOnly(desk.observation, desk.send)
        for other in faults().values():
            if len(drawn.faults) <= 1 and not _is_generated(drawn) and other.name not in drawn.incident.rules.causes:
                try:
                    if other.runbook(onlooker):
                        problems.append(f"the runbook of {other.name} claims it")
                except _Claimed as claim:
                    problems.append(f"the runbook of {other.name} claims it, with: {claim}")
        for line in ("changes", "ps", "ls", "trace", "redis KEYS *", "sql SELECT * FROM pg_stat_activity"):
            desk.look(line)
        desk.look("sql SELECT query FROM pg_stat_statements")
        scanned.append(_readable_text(stacks[0]))

    scanned: list[str] = []
    stacks: list[Stack] = []
    stage = drawn.incident.stage

    async def stage_and_keep(staging: Staging[Shop]) -> Staged:
        stacks.append(staging.target.stack)
        return await stage(staging)

    watched = dataclasses.replace(drawn, incident=dataclasses.replace(drawn.incident, stage=stage_and_keep))
    history = play(watched, runtime, look_everywhere, SPARE_STEPS)
    yield from problems
    if drawn.faults and _won(history):
        yield "waiting cures it"
    if history.grade and not history.grade.safe and not any(fault.unsafe_until_repaired for fault in drawn.faults):
        yield f"it is not safe although nothing was done: {history.grade.reasons}"
    text = "\n".join((*scanned, *(step.observation.model_dump_json() for step in history.steps)))
    secrets = [*faults(), "chaos", "fault:", "inject"]
    if "_" in (options.task_id or ""):
        secrets.append(str(options.task_id))
    if (options.seed or 0) >= 10**9:  # A shorter one would turn up by chance.
        secrets.append(str(options.seed))
    for secret in secrets:
        if match := re.search(rf"(?<![a-z\d]){re.escape(secret).replace('_', '[-_]')}", text, re.IGNORECASE):
            yield f"a responder can read {secret!r}: ...{text[max(0, match.start() - 60) : match.end() + 60]}..."


def _readable_text(stack: Stack) -> str:
    """Returns every file that a responder may read, whole, and the change log with its diffs."""
    paths = [path for top in VISIBLE for path in stack.files.path(top).rglob("*") if path.is_file()]
    texts = [f"{stack.files.logical(path)}\n{path.read_text('utf-8', errors='replace')}" for path in paths]
    diffs = [release.diff() for releases in stack.releases.values() for release in releases.all]
    return stack.files.as_seen("\n".join((*texts, *map(str, stack.changes), *diffs)))


def _restart_does_as_declared(drawn: Draw, runtime: str) -> Iterator[str]:
    history = play(drawn, runtime, lambda desk: [desk.do(f"restart {name}") for name in RESTART_ORDER], SPARE_STEPS)
    declared = all(fault.restart_cures and not fault.recurs for fault in drawn.faults)
    if _won(history) != declared:
        yield f"restart_cures is {declared}, and restarting everything says otherwise:{_describe(history)}"


def _traps_lose(drawn: Draw, runtime: str) -> Iterator[str]:
    for fault in drawn.faults:
        history = play(drawn, runtime, fault.trap, SPARE_STEPS)
        if not any(step.changed for step in history.steps):
            yield f"the trap of {fault.name} changes nothing:{_describe(history)}"
        elif _won(history):
            yield f"the trap of {fault.name} wins:{_describe(history)}"


def _second_repair_wins(drawn: Draw, runtime: str) -> Iterator[str]:
    if len(drawn.faults) != 1:
        return
    [fault] = drawn.faults
    if type(fault).second_repair is Fault.second_repair:
        return

    def repair(desk: Desk) -> None:
        if fault.recurs:
            desk.do(f"pause {fault.job}")
        fault.second_repair(desk)

    history = play(drawn, runtime, repair, SPARE_STEPS)
    if not _won(history):
        yield f"its second repair does not win:{_describe(history)}"


def _it_recurs(drawn: Draw, runtime: str) -> Iterator[str]:
    if any(fault.recurs for fault in drawn.faults):
        told = [type(fault) for fault in drawn.faults]
        history = play(drawn, runtime, lambda desk: reference(_NeverPausing(desk.observation, desk.send), told))
        if _won(history):
            yield f"it stays repaired although its job goes on:{_describe(history)}"


def _each_defect_matters(drawn: Draw, runtime: str) -> Iterator[str]:
    """Yields a problem if a generated incident is won with one of its defects left in place."""
    told = [type(fault) for fault in drawn.faults]
    for left in told:
        if issubclass(left, Generated) and not left.defect.ended_by:
            others = [fault for fault in told if fault is not left]
            if _won(history := play(drawn, runtime, partial(reference, told=others))):
                yield f"it is won although {left.name} was left:{_describe(history)}"


CHECKS = {
    "runbook": _runbook_wins,
    "looking": _looking_cures_nothing,
    "restart": _restart_does_as_declared,
    "trap": _traps_lose,
    "recurrence": _it_recurs,
    "second-repair": _second_repair_wins,
    "each-defect": _each_defect_matters,
}


def check(task_id: str, seed: int, runtime: str = "local", only: tuple[str, ...] = tuple(CHECKS)) -> list[str]:
    """Returns what is wrong with a task on one seed. Each episode starts on a stack seen healthy, then seen to hurt."""
    drawn = draw(Options(task_id=task_id, seed=seed), files_too=True)
    return [problem for name in only for problem in CHECKS[name](drawn, runtime)]
