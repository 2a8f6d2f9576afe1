"""Warroom as an Inspect task: ``inspect eval examples/inspect_task.py --model PROVIDER/NAME -T count=10``."""

from anyio import to_thread
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser
from inspect_ai.scorer import Score, Scorer, Target, mean, scorer, stderr
from inspect_ai.solver import Generate, Solver, TaskState, solver

from warroom import make_env
from warroom.agents.llm import console_line
from warroom.env_api import as_text


@solver
def on_call() -> Solver:
    async def solve(state: TaskState, generate: Generate) -> TaskState:
        with make_env(**state.metadata) as env:
            before, shown = None, await to_thread.run_sync(env.reset)
            while not shown.grade:
                state.messages.append(ChatMessageUser(content=as_text.describe(shown, before)))
                state = await generate(state)
                action = console_line(state.output.completion, state.output.stop_reason)
                before, (shown, *_) = shown, await to_thread.run_sync(env.step, action)
            state.store.set("grade", env.get_grade())
        return state

    return solve


@scorer(metrics=[mean(), stderr()])
def graded() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        grade = state.store.get("grade")
        if grade["score"] is None:
            raise RuntimeError(grade["reasons"][0])
        return Score(value=grade["score"], explanation=" ".join(grade["reasons"]))

    return score


@task
def incidents(task_id: str = "easy", count: int = 10) -> Task:
    samples = [Sample(as_text.console_rules(), metadata={"task_id": task_id, "seed": seed}) for seed in range(count)]
    return Task(samples, solver=on_call(), scorer=graded())
