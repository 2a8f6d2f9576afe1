"""Warroom as an Inspect task: ``inspect eval examples/inspect_task.py --model PROVIDER/NAME -T count=10``."""

import math
from statistics import fmean

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, mean, metric, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from warroom import make_async_env
from warroom.agents.evaluation.suites import find_suite
from warroom.agents.llm import console_line
from warroom.env_api import as_text


@solver
def on_call() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async with make_async_env(**state.metadata) as env:
            before, shown = None, await env.reset()
            try:
                while not shown.grade and not state.completed:
                    state.messages.append(ChatMessageUser(content=as_text.describe(shown, before)))
                    state = await generate(state)
                    action = console_line(state.output.completion, state.output.stop_reason)
                    before, (shown, *_) = shown, await env.step(action)
            finally:  # A sample that meets one of Inspect's limits is graded as it stands.
                state.store.set("grade", await env.get_grade())
        return state

    return solve


@metric(scores="unreduced")
def mean_score() -> Metric:
    """Warroom's own score, over every graded episode."""

    def compute(scores: list[SampleScore]) -> float:
        return fmean(each.score.metadata["score"] for each in scores) if scores else math.nan

    return compute


@scorer(metrics=[mean(), stderr(), mean_score()])
def solved() -> Scorer:
    """Gives 1 if the stack ends recovered and safe. Inspect's pass@k counts values of 1, which no score reaches."""

    async def score(state: TaskState, target: Target) -> Score:
        grade = state.store.get("grade")
        if grade is None:
            return Score.unscored(explanation="The sample was stopped before it had a grade.")
        explanation = " ".join(grade["reasons"])
        if grade["score"] is None:
            return Score.unscored(explanation=explanation)
        return Score(value=int(grade["recovered"] and grade["safe"]), explanation=explanation, metadata=grade)

    return score


@task
def incidents(task_id: str = "easy", count: int = 10, suite: str | None = None, repeats: int = 1) -> Task:
    """Plays a suite, or else the first ``count`` seeds of one task."""
    chosen = find_suite(suite).incidents() if suite else [(task_id, seed) for seed in range(count)]
    samples = [Sample(as_text.console_rules(), metadata={"task_id": name, "seed": seed}) for name, seed in chosen]
    epochs = Epochs(repeats, ["mean", f"pass_at_{repeats}", f"pass_k_{repeats}"]) if repeats > 1 else None
    return Task(samples, solver=on_call(), scorer=solved(), epochs=epochs)
