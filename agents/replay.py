"""Plays a saved history's actions again, on a new stack."""

from warroom.agents.agent import Agent, AgentContext
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.env_api.replaying import action_of
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import Refused
from warroom.harness.records.history import History


def rerun(history: History, runtime: str | None = None) -> History:
    if history.catalogue_version != CATALOGUE_VERSION:
        raise Refused(
            f"this history is of catalogue version {history.catalogue_version}, and under version "
            f"{CATALOGUE_VERSION} its seed may mean another incident; it cannot be rerun"
        )
    if history.rules.live:
        raise Refused("a live drill ran by the clock, not by steps; it can be graded, but not rerun")

    def repeat(context: AgentContext) -> None:
        for step in history.steps:
            context.desk.send(action_of(step))

    again = play(
        Agent(history.agent, repeat), LocalClient(runtime or history.runtime), history.options, history.level
    ).history
    if again.rules.causes != history.rules.causes:
        raise Refused("this seed now draws other faults: the task or the catalogue has changed since it was played")
    return again.model_copy(update={"hints_taken": history.hints_taken})
