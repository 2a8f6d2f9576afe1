"""Builds the corpus of generated defects: each candidate is played, and kept only if it makes a fair incident."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from warroom.agents.conformance.suite import play
from warroom.env_api.replaying import action_of
from warroom.faults.desk import Desk
from warroom.faults.draw import trial_of
from warroom.faults.generated import aftermath
from warroom.faults.generated.candidates import candidates
from warroom.faults.generated.defect import CORPUS, Defect, Findings
from warroom.faults.generated.fault import as_fault
from warroom.faults.generated.releases import has_room
from warroom.harness.errors import HarnessError
from warroom.harness.grading.hold import held_ticks
from warroom.harness.records.history import History
from warroom.harness.records.saving import replace
from warroom.harness.targets.shop.errands import ROUNDS

REJECTED = CORPUS.with_name("rejected.jsonl")
"""It holds the id of each candidate that was not kept, with the reason, so that none is tried twice."""


class _Rejected(Exception):
    """A candidate makes no fair incident."""


class _Trial:
    def __init__(self, defect: Defect, runtime: str) -> None:
        self._defect, self._runtime = defect, runtime
        self._seed = int(defect.id, 16)

    def _play(self, player: Callable[[Desk], object], world: int = 0) -> History:
        history = play(trial_of(self._defect, self._seed + world), self._runtime, player)
        if history.failure:
            raise HarnessError(history.failure)
        return history

    def _repair(self, parts: Sequence[str], *, stop: bool = True, world: int = 0) -> History:
        def repair(desk: Desk) -> None:
            if stop and not as_fault(self._defect).runbook(desk):
                raise _Rejected("its hunk is not found")
            if parts:
                try:
                    aftermath.put_right(desk, parts)
                except (KeyError, ValueError):
                    raise _Rejected("the books cannot be worked out") from None

        return self._play(repair, world)

    def findings(self) -> Findings:
        """Returns what the defect does, or raises _Rejected. It must show in each world that it is tried in."""
        if (change := self._defect.change) and not has_room(change.service, [change]):
            raise _Rejected("it leaves no room for a large release")
        waited = self._repair((), stop=False, world=1)
        assert waited.grade and waited.audit
        if waited.grade.recovered:
            raise _Rejected("waiting passes")
        if not waited.grade.safe:
            raise _Rejected("waiting is unsafe")
        parts, repaired = self._least_repair()
        assert repaired.audit
        lasts = not self._defect.ended_by
        if lasts and repaired.audit.stopped is None and all(tick.clean for tick in repaired.before):
            raise _Rejected("it does not show before the page")
        if lasts and parts and _solved(self._repair(parts, stop=False, world=2)):
            raise _Rejected("it need not be stopped")
        again = self._play(lambda desk: [desk.send(action_of(step)) for step in repaired.steps])
        if again.grade != repaired.grade:
            raise _Rejected("a replay disagrees")
        ticks = [*waited.before[-ROUNDS:], *held_ticks(waited)]
        requests = [request for tick in ticks for request in tick.requests]
        return Findings(
            failing=tuple(sorted({each.journey for each in requests if each.outcome != "ok"})),
            pages=any(tick.paging for tick in ticks),
            exposes=bool(waited.audit.accepted) or any(each.outcome == "leaked" for each in requests),
            held_up=tuple(kind for kind in waited.audit.damaged if kind not in parts),
            aftermath=tuple(parts),
            par=sum(step.changed for step in repaired.steps),
        )

    def _least_repair(self) -> tuple[list[str], History]:
        """Returns the parts of a repair that passes, and that fails without any one of them."""
        stopped = self._repair(())
        if _solved(stopped) and self._defect.ended_by:
            raise _Rejected("it does not show before the page")
        if _solved(stopped):
            return [], stopped
        assert stopped.audit
        change = self._defect.change
        suspected = [*stopped.audit.damaged, *(["cache"] if change and '"SET"' in change.after else [])]
        parts = [part for part in aftermath.PARTS if part in suspected]
        if not parts or not _solved(repaired := self._repair(parts)):
            raise _Rejected("its repair fails")
        for part in tuple(parts):
            fewer = [each for each in parts if each != part]
            if fewer and _solved(without := self._repair(fewer)):
                parts, repaired = fewer, without
        return parts, repaired


def _solved(history: History) -> bool:
    return bool(history.grade and history.grade.recovered and history.grade.safe)


def validate(defect: Defect, runtime: str = "local") -> Defect | str:
    """Returns the defect with its findings, or the reason to reject it."""
    try:
        return defect.model_copy(update={"findings": _Trial(defect, runtime).findings()})
    except _Rejected as rejection:
        return str(rejection)


def _read(path: Path) -> dict[str, str]:
    return {json.loads(line)["id"]: line for line in path.read_text().splitlines(True)}


def build(workers: int, *, afresh: bool = False) -> Iterator[tuple[Defect, str]]:
    """Brings the corpus up to date, and yields each candidate that it tried with the reason to reject it, if any.

    Both files are saved after each verdict, so a build that is stopped goes on where it was.
    """
    every = candidates()
    order = sorted(each.id for each in every)
    lines = {path: {} if afresh else _read(path) for path in (CORPUS, REJECTED)}
    untried = [each for each in every if not any(each.id in known for known in lines.values())]

    def save() -> None:
        for path, known in lines.items():
            replace(path, "".join(known[each] for each in order if each in known).encode())

    save()
    pool = ProcessPoolExecutor(workers, get_context("spawn"))
    try:
        for defect, future in [(each, pool.submit(validate, each)) for each in untried]:
            try:
                verdict = future.result()
            except HarnessError as error:
                yield defect, f"it could not be tried: {error}"
                continue
            if isinstance(verdict, Defect):
                lines[CORPUS][defect.id] = verdict.model_dump_json(exclude_defaults=True) + "\n"
            else:
                lines[REJECTED][defect.id] = json.dumps({"id": defect.id, "reason": verdict}) + "\n"
            save()
            yield defect, verdict if isinstance(verdict, str) else ""
    finally:
        pool.shutdown(cancel_futures=True)
