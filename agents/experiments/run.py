"""A whole run: copies the application, measures its steady state, runs each experiment, and writes the report."""

import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from warroom.agents.experiments import report, verdicts
from warroom.agents.experiments.findings import Findings, Link
from warroom.agents.experiments.plan import Experiment, explore, find_experiment
from warroom.agents.experiments.renewal import renew_after
from warroom.agents.experiments.trial import Trial
from warroom.agents.experiments.untested import untested
from warroom.harness.errors import Refused
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.steady import SteadyState
from warroom.harness.targets.compose.workload import Workload

ALWAYS_FINDINGS = ("stuck", "wrote_twice", "hung", "deviated")
MAX_REPEATS = 2


@dataclass(frozen=True)
class Arguments:
    """What the command was given."""

    out: Path
    files: Sequence[Path] = ()
    gets: Sequence[str] = ()
    config: Path | None = None
    experiments: Sequence[str] = ()
    baseline: Path | None = None

    def repeating(self, id_or_file: str) -> str:
        words = ["warroom", "chaos", *map(str, self.files), *(word for url in self.gets for word in ("--get", url))]
        if self.config:
            words += ["--config", str(self.config)]
        return shlex.join([*words, "--experiment", id_or_file, "--out", str(self.out / "repeat")])


class Run:
    def __init__(self, arguments: Arguments) -> None:
        """Reads all that the user gave, and raises Refused for a mistake before anything is started."""
        self.arguments = arguments
        self.settings = Settings.find(arguments.files, arguments.config, arguments.gets)
        self.project = Project.read(arguments.files, self.settings.profiles)
        self._chosen = {each: find_experiment(each, self.project, self.settings) for each in arguments.experiments}
        self._baseline = Findings.load(arguments.baseline) if arguments.baseline else Findings(experiments=[])
        started_at = datetime.now(UTC).isoformat(timespec="seconds")
        self.findings = Findings(application=self.project.spec["name"], started_at=started_at, experiments=[])
        self._trials: list[Trial] = []
        if arguments.out.exists() and not arguments.out.is_dir():
            raise Refused(f"--out must be a folder, and {arguments.out} is a file")
        arguments.out.mkdir(parents=True, exist_ok=True)

    async def play(self) -> Findings:
        """Runs the experiments. The report is written even if the run is cut short after the first."""
        console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
        label = TextColumn("{task.description}", markup=False)
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label)
        with Progress(*columns, console=console, refresh_per_second=2, transient=True) as bar:
            task = bar.add_task("Starting a copy", total=None)
            async with Copy.running(self.project, self.settings) as copy:
                bar.update(task, description="Measuring the steady state")
                workload = Workload(copy)
                steady = await SteadyState.measure(workload)
                plan = self._chosen or {each.id: each for each in explore(self.project, self.settings, steady)}
                self._note(steady, len(plan))
                try:
                    for number, (name, experiment) in enumerate(plan.items(), 1):
                        bar.update(task, description=experiment.id, total=len(plan), completed=number - 1)
                        trial = await self._try(experiment, workload, steady, is_last=number == len(plan))
                        verdict = trial.verdict
                        verdict.repeat = copy.mask(self.arguments.repeating(name))
                        line = f"{number}/{len(plan)} {verdict.id}: {report.summary(verdict)}"
                        console.print(line, style="bold red" if verdict.new else None)
                finally:
                    if self._trials:
                        report.write(self.arguments.out, self.findings, self._trials, self.settings)
                    bar.update(task, description="Removing the copy", completed=len(self._trials))
        return self.findings

    def _note(self, steady: SteadyState, planned: int) -> None:
        if not planned:
            raise Refused("every experiment is skipped")
        findings = self.findings
        findings.planned, findings.steady = planned, verdicts.figures(steady.samples)
        findings.untested = list(untested(self.project, self.settings, steady))
        http = {(flow.caller, flow.callee, flow.port) for flow in steady.flows if flow.protocol == "http"}
        for caller, callee, port in ((f.caller, f.callee, f.port) for f in steady.flows if f.protocol == "tcp"):
            is_http = (caller, callee, port) in http
            findings.links.append(Link(caller=caller, callee=callee, port=port, protocol="http" if is_http else "tcp"))

    async def _try(self, experiment: Experiment, workload: Workload, steady: SteadyState, *, is_last: bool) -> Trial:
        """Runs an experiment and leaves the copy steady. One that is inconclusive or in doubt is tried again."""
        started_s = time.monotonic()
        await (trial := Trial(experiment, workload, steady)).run()
        if trial.verdict.is_inconclusive:
            await renew_after(trial)
            await (trial := Trial(experiment, workload, steady)).run()
        for _ in range(MAX_REPEATS):
            if not trial.is_doubtful or trial.spoils_copy or trial.verdict.deviations:  # Those findings must stand.
                break
            await (trial := Trial(experiment, workload, steady)).run()
        verdict, counted = trial.verdict, (*ALWAYS_FINDINGS, *self.settings.findings)
        verdict.findings = [each for each in verdict.outcomes if each in counted]
        verdict.new = [each for each in verdict.findings if each not in self._baseline.known(verdict.id)]
        if verdict.findings:
            await trial.keep_logs()
        self._trials.append(trial)
        self.findings.experiments.append(verdict)
        if trial.spoils_copy and not is_last:
            await renew_after(trial)
        verdict.took_s = round(time.monotonic() - started_s, 2)
        return trial
