"""Picks a drill's task for someone who names a family of faults, or nothing at all."""

import secrets
from random import Random

from warroom.faults.application import Application
from warroom.faults.families import Family
from warroom.harness.errors import Refused


def families(application: Application) -> list[Family]:
    """Returns the families of which the application has a fault."""
    present = {fault.family for fault in application.faults().values()}
    return [family for family in Family if family in present]


def tiers(application: Application) -> list[str]:
    """Returns the tasks whose faults are drawn, from the easiest up."""
    return [name for name, task in application.tasks().items() if task.draw]


def choose_task(application: Application, task: str | None, family: str | None, seed: int | None) -> str:
    """Returns the task that is named, or one fault of the family, or else a tier at random. Raises Refused.

    A seed fixes the fault too, so that everyone who opens an assignment's link meets the same incident.
    """
    if task and family:
        raise Refused("give a task or a family, not both")
    if not family:
        # A generated incident takes far longer than the others, so it is played only by those who ask for it.
        return task or secrets.choice(
            [name for name in tiers(application) if not application.tasks()[name].is_generated]
        )
    names = sorted(name for name, fault in application.faults().items() if str(fault.family) == family.lower())
    if not names:
        raise Refused(f"unknown family {family[:50]!r}; choose from: {', '.join(map(str, families(application)))}")
    name = Random(seed).choice(names)
    try:
        return application.find_task(f"drawn:{name}").task_id
    except Refused:  # Only the shop stages one fault as the benchmark would.
        return f"fault:{name}"
