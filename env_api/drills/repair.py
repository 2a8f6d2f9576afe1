"""The reference repair: the faults' runbooks, played on a second stack with the same task and seed.

It notes which runbook takes each step and what it reads, so that the debrief can explain any fault's repair.
"""

import asyncio
import contextlib
import re
from collections.abc import Callable
from typing import Any, cast

from warroom.env_api.drills.effects import effects
from warroom.env_api.drills.record import Finding, Repair
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.faults.desk import MAX_RELEASES_BACK, Desk, Over
from warroom.faults.fault import Fault
from warroom.faults.reference import reference
from warroom.harness.errors import Full, HarnessError, Refused
from warroom.harness.language.console import line_of
from warroom.harness.pool import Pool
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options
from warroom.harness.records.topology import Topology
from warroom.harness.waiting import until

DEADLINE_S = 300


class NotingDesk(Desk):
    """A desk that keeps a finding for each step."""

    def __init__(self, observation: Observation, step: Callable[[Any], Observation], topology: Topology) -> None:
        super().__init__(observation, step, topology)
        self.findings: list[Finding] = []
        self._cause = ""
        self._repaired_one = False
        self._by_line: dict[str, Finding] = {}
        self._consulted: list[tuple[Finding, list[str]]] = []
        """The running runbook has read these looks, and picked these lines out of each."""

    def noted(self, fault: type[Fault]) -> type[Fault]:
        """Returns the same fault, with a runbook that this desk follows."""

        def runbook(desk: Desk) -> bool:
            self._cause, self._consulted = fault.name, []
            try:
                repaired = fault.runbook(desk)
            finally:
                self._cause = ""
            for finding, lines in self._consulted if repaired else ():
                finding.evidence_for = list(dict.fromkeys((*finding.evidence_for, fault.name)))
                finding.read = list(dict.fromkeys((*finding.read, *lines)))
            self._repaired_one |= repaired
            return repaired

        return cast(type[Fault], type(fault.__name__, (fault,), {"runbook": staticmethod(runbook)}))

    def send(self, action: Any) -> Observation:
        alerting = [alert.alert_id for alert in self.observation.alerts]
        seen = super().send(action)
        output, aftermath = seen.error or seen.output, self._repaired_one and not self._cause
        self.findings.append(Finding(cause=self._cause, aftermath=aftermath, output=output, alerting=alerting))
        self._by_line[str(action)] = self.findings[-1]
        return seen

    def look(self, line: str) -> str:
        text = super().look(line)  # It takes no step if an earlier look still stands.
        self._consulted.append((self._by_line[line], []))
        return text

    def find(self, pattern: str, text: str) -> str | None:  # type: ignore[override]
        self._note_match(pattern, text)
        return Desk.find(pattern, text)

    def roll_back(self, service: str, pattern: str, most_back: int = MAX_RELEASES_BACK) -> bool:
        rolled_back = super().roll_back(service, pattern, most_back)
        if rolled_back:
            self._note_match(pattern, self._consulted[-1][0].output, re.MULTILINE)
        return rolled_back

    def _note_match(self, pattern: str, text: str, flags: int = 0) -> None:
        read = next((lines for finding, lines in reversed(self._consulted) if finding.output == text), None)
        if read is not None and (matches := list(re.finditer(pattern, text, flags))):
            read.append(text.split("\n")[text.count("\n", 0, matches[-1].start())])


async def play_reference(
    application: Application, pool: Pool, options: Options, faults: list[Fault], *, files_too: bool = False
) -> Repair:
    """Plays the runbooks, and returns how they did. Faults that a facilitator added are there from the first step."""
    session, loop = Session(application, pool, files_too=files_too), asyncio.get_running_loop()

    def step(action: Any) -> Observation:
        return asyncio.run_coroutine_threadsafe(session.step(action), loop).result(DEADLINE_S).observation

    async def has_room() -> bool:
        return not pool.full

    try:
        async with asyncio.timeout(DEADLINE_S):
            await until(has_room, DEADLINE_S)
            await session.reset({"task_id": options.task_id, "seed": options.seed})
            assert session.drawn
            for added in faults[len(session.drawn.faults) :]:
                await session.add_fault(f"{added.name}@{added.target}")
            desk = NotingDesk(session.episode.observation, step, application.topology)
            with contextlib.suppress(Over):
                await asyncio.to_thread(reference, desk, [desk.noted(type(fault)) for fault in faults])
            grade = await session.grade()
        history = session.history
        for index, effect in effects(history, application.topology).items():
            finding = desk.findings[index]
            finding.effect, finding.mended, finding.left_harm = effect.text, effect.mended, effect.left_harm
        lines = [(line_of(each.action), each.changed) for each in history.steps]
        return Repair(lines=lines, findings=desk.findings, score=grade.score, recovered=grade.recovered)
    except (Full, HarnessError, Refused, TimeoutError) as error:
        return Repair(problem=f"The reference repair could not be played: {str(error) or 'it took too long'}")
    finally:
        await session.close()
