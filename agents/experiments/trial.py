"""Runs one experiment on a copy that is in its steady state."""

import asyncio
import re
import time
from dataclasses import dataclass, field

from warroom.agents.experiments import slowness, verdicts
from warroom.agents.experiments.findings import Verdict
from warroom.agents.experiments.plan import Experiment, Exploration, Scheduled
from warroom.faults.containers.fault import Injected
from warroom.faults.containers.on_containers import Restart
from warroom.harness.episode.stalls import StallWatch
from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.compose.steady import SteadyState, all_ok
from warroom.harness.targets.compose.workload import Sample, Workload

MAX_LOG_LINES = 30
MAX_LINE_CHARS = 400


@dataclass
class Trial:
    """An experiment as it ran. Its times are on the monotonic clock."""

    experiment: Experiment
    workload: Workload
    steady: SteadyState
    verdict: Verdict = field(init=False)
    samples: list[Sample] = field(default_factory=list)
    spans: list[tuple[float, float]] = field(default_factory=list)
    """Each fault was in place from the one time to the other."""
    logs: dict[str, list[str]] = field(default_factory=dict)
    is_doubtful: bool = False
    """This is true if the machine could have made the difference between ``tolerated`` and ``degraded``."""
    _evidence: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.copy, self.settings = self.workload.copy, self.workload.settings
        self.started_s, self._started_at = time.monotonic(), time.time()
        first, faults = self.experiment.first, self.experiment.faults
        self.verdict = Verdict(
            id=self.experiment.id,
            fault=first.fault,
            service=first.service,
            caller=first.caller,
            landed=False,
            during="inconclusive",
            after="inconclusive",
            description="; ".join(str(each.disruption) for each in faults),
            schedule=[
                each.disruption.model_dump(exclude_none=True) | each.model_dump(exclude={"disruption"})
                for each in faults
            ],
        )

    @property
    def command_hung(self) -> bool:
        """Says whether the test command may still be running in a container."""
        return bool(self.settings.command) and self.verdict.during == "hung"

    @property
    def spoils_copy(self) -> bool:
        """Says whether something of this experiment could be left to cause a finding in the next."""
        return self.verdict.after != "recovered" or self.verdict.invariant == "broken" or self.command_hung

    async def run(self) -> None:
        stalls, verdict = StallWatch(), self.verdict
        try:
            async with stalls.watching():
                await self._run()
            # On a machine that stood still, a deadline passes through no fault of the application's.
            if stalls.trouble and {"hung", "stuck", "deviated"} & set(verdict.outcomes):
                raise HarnessError(stalls.trouble)
        except (HarnessError, StateRefused) as error:
            verdict.during = verdict.after = "inconclusive"
            verdict.invariant, verdict.deviations, verdict.recovery_s = None, [], None
            verdict.symptoms = {"during": self.copy.mask(str(error))}

    async def _run(self) -> None:
        verdict = self.verdict
        if isinstance(self.experiment, Exploration):
            await self._hold_until_judged(self.experiment.faults[0])
        else:
            await self._follow_schedule()
        began_s, lifted_s = min(start for start, _ in self.spans), max(end for _, end in self.spans)
        verdict.window_s = round(lifted_s - began_s, 2)
        if not all(self._evidence):
            raise StateRefused("the fault did not land: no traffic met it in time")
        verdict.landed, verdict.evidence = True, "; ".join(self._evidence)
        under_fault = [each for each in self.samples if self._overlaps_a_fault(each)] or self.samples
        verdict.figures = verdicts.figures(under_fault)
        slowed = slowness.judge(under_fault, self.steady.samples, await self._await_recovery(lifted_s))
        verdict.during, verdict.symptoms["during"] = verdicts.during(under_fault, slowed)
        self.is_doubtful = slowed.is_doubtful and all_ok(under_fault)
        verdict.deviations = verdicts.deviations(self.experiment.hypothesis, verdict.figures, verdict.recovery_s)
        if self.settings.invariant and verdict.after == "recovered":
            checked = await self.workload.run("the invariant", self.settings.invariant)
            if checked.outcome == "hung":
                raise HarnessError(checked.detail)
            verdict.invariant = "held" if checked.outcome == "ok" else "broken"
            verdict.symptoms["invariant"] = checked.detail
        verdict.symptoms = {moment: text for moment, text in verdict.symptoms.items() if text}

    def _overlaps_a_fault(self, sample: Sample) -> bool:
        return any(sample.started_s <= end and sample.ended_s >= start for start, end in self.spans)

    async def _round(self) -> list[Sample]:
        self.samples += (played := await self.workload.round())
        return played

    async def _lift(self, injected: Injected, since_s: float) -> None:
        await injected.lift()
        self.spans.append((since_s, time.monotonic()))
        self._evidence.append(await injected.evidence())

    async def _hold_until_judged(self, scheduled: Scheduled) -> None:
        """Plays until a journey hangs, or the window has passed and a whole round has followed the fault's landing.

        The fault stays longer while a journey has only ever been slow, since one fast try would clear it.
        """
        injected = await scheduled.disruption.inject(self.copy)
        since_s, landed = time.monotonic(), bool(await injected.evidence())
        patience_s = self.settings.start_s if isinstance(scheduled.disruption, Restart) else self.settings.deadline_s
        while not any(sample.outcome == "hung" for sample in await self._round()):
            waited_s = time.monotonic() - since_s
            if waited_s >= scheduled.duration_s + (0 if landed else patience_s) and not self._needs_more_tries():
                break
            landed = landed or bool(await injected.evidence())
        await self._lift(injected, since_s)

    def _needs_more_tries(self) -> bool:
        return all_ok(self.samples) and slowness.needs_more_tries(self.samples, self.steady.samples)

    async def _follow_schedule(self) -> None:
        async def keep(scheduled: Scheduled, injected: Injected | None = None) -> None:
            if not injected:
                await asyncio.sleep(scheduled.at_s)
                injected = await scheduled.disruption.inject(self.copy)
            since_s = time.monotonic()
            await asyncio.sleep(scheduled.duration_s)
            await self._lift(injected, since_s)

        faults = self.experiment.faults
        at_once = [None if each.at_s else await each.disruption.inject(self.copy) for each in faults]
        timers = [asyncio.create_task(keep(*pair)) for pair in zip(faults, at_once, strict=True)]
        try:
            while not all(timer.done() for timer in timers):
                await self._round()
            await asyncio.gather(*timers)
        finally:
            for timer in timers:
                timer.cancel()

    async def _await_recovery(self, lifted_s: float) -> list[Sample]:
        """Returns the samples of the rounds that show the recovery, or none if the application is stuck."""
        verdict, allowed_s = self.verdict, max(self.settings.recovery_s, self.experiment.hypothesis.recovery_s or 0)
        if any(each.disruption.fault in ("kill", "restart", "memory") for each in self.experiment.faults):
            allowed_s += self.copy.start_s
        last_problem_s, problem = await self.steady.await_return(self.copy, self._round, lifted_s + allowed_s)
        last_problem_s = max(last_problem_s, lifted_s)
        if problem:
            verdict.after = "stuck"
            verdict.symptoms["after"] = f"{last_problem_s - lifted_s:.0f} s after the fault, {problem}"
            return []
        verdict.after, verdict.recovery_s = "recovered", round(last_problem_s - lifted_s, 1)
        return [each for each in self.samples if each.started_s > last_problem_s]

    async def keep_logs(self) -> None:
        """Keeps what each container wrote during the experiment. Lines that differ only in numbers are folded."""
        for container in self.copy.containers:
            folded: dict[str, tuple[str, int]] = {}
            for _, text in await container.log(self._started_at):
                line = self.copy.mask(re.sub(r"\x1b\[[\d;]*m", "", text))[:MAX_LINE_CHARS]
                shape = re.sub(r"\b(?![1-5]\d\d\b)[\da-f]*\d[\da-f]*\b", "", line)  # A status is no mere number.
                first, count = folded.get(shape, (line, 0))
                folded[shape] = (first, count + 1)
            lines = [line if count == 1 else f"{line}  (x{count})" for line, count in folded.values()]
            if (left_out := len(lines) - MAX_LOG_LINES) > 1:
                lines[MAX_LOG_LINES // 3 : MAX_LOG_LINES // 3 + left_out] = [f"[{left_out} lines left out]"]
            if lines:
                self.logs[container.name] = lines
