"""Plays what a plan still lacks, and records each result as it comes in."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from warroom.agents.evaluation import citable, report, workers
from warroom.agents.evaluation.plan import Key, Plan
from warroom.agents.evaluation.prices import Price
from warroom.agents.evaluation.results import Results, Row, open_results
from warroom.agents.evaluation.workers import Job, Outcome, Workers
from warroom.faults.curriculum import Curriculum
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import HarnessError
from warroom.harness.grading.grade import fully_diagnosed
from warroom.harness.records.history import Level
from warroom.harness.records.spreadsheets import one_line

ATTEMPTS = 3
"""An episode whose worker is lost, or whose agent's process is killed, is handed out this often at most."""
UNSCORED_IN_A_ROW = 10
"""This many unscored episodes of one agent in a row stop the evaluation: a key is wrong, or a disk is full."""


class Schedule:
    """The order in which episodes are handed out.

    Under a curriculum an episode depends on those before it, so one agent plays one task strictly in turn.
    """

    def __init__(self, plan: Plan, results: Results, missing: list[Key]) -> None:
        self._cause = plan.application.cause
        self._sequential = plan.options.enable_curriculum
        self._ready: deque[Key] = deque()
        self._waiting: dict[tuple[str, str], deque[Key]] = {}
        self._curricula: defaultdict[tuple[str, str], Curriculum] = defaultdict(Curriculum)
        if self._sequential:
            for row in results.rows.values():
                self._learn(row)
        for key in missing:
            if self._sequential and key[:2] in self._waiting:
                self._waiting[key[:2]].append(key)
            else:
                self._waiting[key[:2]] = deque()
                self._ready.append(key)

    def _learn(self, row: Row) -> None:
        if row.score is not None:
            self._curricula[row.key[:2]].record([*filter(None, map(self._cause, row.causes.split()))], row.score)

    def take(self) -> Key | None:
        return self._ready.popleft() if self._ready else None

    def put_back(self, key: Key) -> None:
        self._ready.appendleft(key)

    def level(self, key: Key) -> Level:
        return self._curricula[key[:2]].level if self._sequential else Level()

    def finished(self, row: Row) -> None:
        if self._sequential:
            self._learn(row)
            if waiting := self._waiting[row.key[:2]]:
                self._ready.append(waiting.popleft())


def _outcomes(plan: Plan, schedule: Schedule, pool: Workers, deadline_s: int) -> Iterator[tuple[Key, Outcome]]:
    """Yields each episode's outcome exactly once, whichever workers are lost on the way."""
    running: dict[Future[Outcome], Key] = {}
    losses: Counter[Key] = Counter()
    while True:
        while len(running) < pool.slots and (key := schedule.take()):
            agent, task, seed, _ = key
            options = plan.options.model_copy(update={"task_id": plan.files.get(task, task), "seed": seed})
            last_try = losses[key] == ATTEMPTS - 1
            job = Job(
                plan.application, plan.agents[agent], options, schedule.level(key), plan.runtime, deadline_s, last_try
            )
            running[pool.submit(job)] = key
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            key = running.pop(future)
            if not (lost := future.exception()):
                yield key, future.result()
                continue
            losses[key] += 1
            if losses[key] < ATTEMPTS:
                schedule.put_back(key)
            else:
                problem = f"its worker was lost {ATTEMPTS} times: {one_line(lost)[-300:]}"
                yield key, Outcome(None, problem=problem)


def _record(plan: Plan, folder: Path, key: Key, outcome: Outcome) -> Row:
    """Saves an episode's history and returns its row, so that no row names a history that is not on disk."""
    agent, task, seed, repeat = key
    row = Row(
        agent=agent,
        task=task,
        seed=seed,
        repeat=repeat,
        status="inconclusive",
        tier=plan.tasks[task].tier,
        seconds=round(outcome.seconds, 2),
        problem=outcome.problem[:1000],
    )
    if not (played := outcome.played):
        return row
    history = played.history
    if history.catalogue_version != CATALOGUE_VERSION:
        raise HarnessError(f"a worker has catalogue version {history.catalogue_version}, not {CATALOGUE_VERSION}")
    name = f"histories/{report.episode_stem(key)}.json"
    history.save(folder / name)
    families = {str(fault.family) for fault in map(plan.application.cause, history.rules.causes) if fault}
    row = row.model_copy(
        update=played.grade.model_dump(include={"score", "recovered", "safe", "steps"})
        | {
            "prompt_tokens": played.usage.prompt_tokens,
            "completion_tokens": played.usage.completion_tokens,
            "cached_tokens": played.usage.cached_tokens,
            "reasoning_tokens": played.usage.reasoning_tokens,
            "status": played.status,
            "diagnosed": None if played.grade.score is None else fully_diagnosed(history),
            "level": history.level.number,
            "causes": " ".join(history.rules.causes),
            "families": " ".join(sorted(families)),
            "history": name,
            "problem": (history.failure or played.crash or played.warning)[:1000],
        }
    )
    report.write_page(folder, row, history)
    return row


def evaluate(
    plan: Plan,
    folder: Path,
    *,
    jobs: int | None = None,
    ray_address: str | None = None,
    deadline_s: int = 3600,
    prices: Mapping[str, Price] | None = None,
) -> list[Row]:
    """Returns all the folder's results, the earlier ones too. The report covers the same."""
    with open_results(folder, plan.settings()) as results:
        wanted = list(plan.episodes())
        missing = [key for key in wanted if key not in results.rows or results.rows[key].score is None]
        results.keep_all_but(missing)
        schedule, console = Schedule(plan, results, missing), Console(stderr=True, highlight=False)
        console.print(f"{len(missing)} episodes to play, {len(wanted) - len(missing)} done before.")
        unscored: Counter[str] = Counter()
        try:
            with (
                workers.cluster(ray_address, jobs) if ray_address and missing else workers.processes(jobs) as pool,
                Progress(
                    *Progress.get_default_columns(), MofNCompleteColumn(), console=console, refresh_per_second=2
                ) as bar,
            ):
                episodes = bar.add_task("Episodes", total=len(wanted), completed=len(wanted) - len(missing))
                for key, outcome in _outcomes(plan, schedule, pool, deadline_s):
                    row = _record(plan, folder, key, outcome)
                    results.add(row)
                    schedule.finished(row)
                    bar.advance(episodes)
                    unscored[row.agent] = unscored[row.agent] + 1 if row.score is None else 0
                    if unscored[row.agent] == UNSCORED_IN_A_ROW:
                        raise HarnessError(
                            f"stopped, as {UNSCORED_IN_A_ROW} episodes of {row.agent} in a row got no score: "
                            f"{row.problem}. Run the same command again to resume"
                        )
        finally:
            rows = sorted(results.rows.values(), key=lambda row: row.key)
            unplayed = sum(key not in results.rows for key in wanted)
            report.write(folder, rows, results.settings, prices or {}, unplayed)
            citable.write(folder, rows, results.settings, prices or {})
    return rows
