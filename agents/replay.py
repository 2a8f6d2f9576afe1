"""Plays a saved history's actions again, on a new stack."""

import ast
import contextlib

from warroom.agents.agent import Agent, Seat
from warroom.agents.play import play
from warroom.agents.venues import Here
from warroom.faults.registry import CATALOGUE_VERSION
from warroom.harness.errors import Refused
from warroom.harness.history import History, Step
from warroom.harness.observation import Grade

SCORE_TOLERANCE = 0.02


def _as_sent(step: Step) -> object:
    """An action that made no sense was saved as Python would write it."""
    if isinstance(step.action, str):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return ast.literal_eval(step.action)
    return step.action


def rerun(history: History, runtime: str | None = None) -> History:
    if history.catalogue_version != CATALOGUE_VERSION:
        raise Refused(
            f"this history is of catalogue version {history.catalogue_version}, and under version "
            f"{CATALOGUE_VERSION} its seed may mean another incident; it cannot be rerun"
        )
    if history.rules.live:
        raise Refused("a live drill ran by the clock, not by steps; it can be graded, but not rerun")

    def repeat(seat: Seat) -> None:
        for step in history.steps:
            seat.desk.send(_as_sent(step))

    again = play(Agent(history.agent, repeat), Here(runtime or history.runtime), history.options, history.level).history
    if again.rules.causes != history.rules.causes:
        raise Refused("this seed now draws other faults: the task or the catalogue has changed since it was played")
    return again.model_copy(update={"hints_taken": history.hints_taken})


def differences(before: Grade, after: Grade) -> list[str]:
    names = ["status", "recovered", "safe", "steps"]
    if abs((before.score or 0) - (after.score or 0)) > SCORE_TOLERANCE:
        names.append("score")
    pairs = {name: (getattr(before, name), getattr(after, name)) for name in names}
    return [f"{name} was {was}, and is now {now}".lower() for name, (was, now) in pairs.items() if was != now]
