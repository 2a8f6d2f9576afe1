"""Finds an agent by its name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from warroom.agents import policy, trained
from warroom.agents.agent import Agent, AgentContext
from warroom.agents.memoriser.agent import memoriser
from warroom.agents.memoriser.memory import AGENTS as MEMORISERS
from warroom.agents.scripted import blind, last_change, revert_each, runbooks
from warroom.faults.desk import Desk
from warroom.faults.reference import reference
from warroom.harness.errors import Refused


def _reference(context: AgentContext) -> None:
    drawn = context.application.draw(context.options, context.level, files_too=True)
    reference(context.desk, [type(fault) for fault in drawn.faults])


def _random(context: AgentContext) -> None:
    blind.random(context.desk, context.options.seed or 0)


def _desk_only(script: Callable[[Desk], None], context: AgentContext) -> None:
    script(context.desk)


SCRIPTED: dict[str, Callable[[AgentContext], None]] = {
    "reference": _reference,
    "runbook": partial(_desk_only, runbooks.runbook),
    "idle": partial(_desk_only, blind.idle),
    "declare": partial(_desk_only, blind.declare),
    "random": _random,
    "restart-all": partial(_desk_only, blind.restart_all),
    "rollback-all": partial(_desk_only, blind.rollback_all),
    "shotgun": partial(_desk_only, blind.shotgun),
    "loudest": partial(_desk_only, blind.loudest),
    "try-all": partial(_desk_only, blind.try_all),
    "last-change": partial(_desk_only, last_change.last_change),
    "revert-each": partial(_desk_only, revert_each.revert_each),
}
MODELS = ("llm", "llm-console")


def _model_agent(kind: str, model: str | None) -> Agent:
    from warroom.agents import llm
    from warroom.agents.models.settings import Settings

    if model == "":
        raise Refused(f"{kind}= needs a model's name")
    settings = Settings.read(model)
    name = f"{kind}={model}" if model else kind
    return Agent(name, partial(llm.play, settings, kind == "llm"), settings.model_name, settings.recorded())


def find_agent(given: str) -> Agent:
    """Returns the agent of that name. Raises Refused if there is no such agent, or if it lacks a setting."""
    if "=" in given and given.partition("=")[0] in trained.MODULES:
        return trained.trained_agent(given)
    kind, has_argument, argument = given.partition("=")
    if (kind := kind.lower().replace("_", "-")) in MEMORISERS:
        return memoriser(kind, argument if has_argument else None)
    if kind in MODELS:
        return _model_agent(kind, argument.strip() if has_argument else None)
    if ":" in given:
        return Agent(given, partial(policy.play, given, Path.cwd()), settings=policy.settings(given, Path.cwd()))
    name = given.lower().replace("_", "-")
    if name not in SCRIPTED:
        known = ", ".join((*SCRIPTED, *MEMORISERS, *MODELS, "llm=MODEL", "lm=MODEL", "net=FOLDER", "module:callable"))
        raise Refused(f"unknown agent {given[:50]!r}; choose from: {known}")
    return Agent(name, SCRIPTED[name])
