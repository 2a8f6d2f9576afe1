"""Observations and actions as a language model meets them: plain text in, tool calls out."""

from typing import Any

from warroom.faults.application import Application
from warroom.faults.shop import SHOP
from warroom.harness.language import console, places
from warroom.harness.language.action import parameters_schema
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.observation import Observation, ServiceStatus
from warroom.harness.records.topology import Topology


def role_prompt(topology: Topology) -> str:
    """Returns the start of a prompt, after which the caller says what the kinds of place are."""
    return (
        f"You are the on-call engineer of {topology.title}, which is live. Each action uses one step, and the steps "
        "are limited. Look before you change anything: needless changes lower the score, and so does losing or "
        "doubling a record. The alert may be a false alarm. A repair must last through a restart. When service is "
        "back, end with declare_healthy, pointing at the root causes that you found."
    )


def rules(application: Application = SHOP) -> str:
    return f"{role_prompt(application.topology)}\n\n{places.help_text(application.topology)}"


def console_rules(application: Application = SHOP) -> str:
    form = "Answer with one command on one line. declare_healthy is written done."
    return f"{rules(application)}\n\n{form}\n{console.help_text(application.topology)}"


def tools(application: Application = SHOP) -> list[dict[str, Any]]:
    """Returns the ``name``, ``description`` and ``parameters`` of each action that the application offers."""
    topology = application.topology
    return [
        {"name": each.value, "description": each.spec.summary, "parameters": parameters_schema(each, topology)}
        for each in map(ActionType, topology.actions)
    ]


def _service(each: ServiceStatus) -> str:
    errors = f" {each.error_rate:.0%} errors" if each.error_rate else ""
    return f"{each.name} {each.status} x{each.replicas} {each.version}".rstrip() + errors


def describe(observation: Observation, before: Observation | None = None) -> str:
    """Returns an observation as text for a model.

    The briefing is left out if ``before`` had the same. The grade, which holds the answer, always is.
    """
    parts = [] if before and before.briefing == observation.briefing else [observation.briefing]
    parts += [observation.output, f"ERROR: {observation.error}" if observation.error else ""]
    alerts = [f"  {alert.alert_id} ({alert.severity}): {alert.message}" for alert in observation.alerts]
    parts += ["Alerts:", *alerts] if alerts else ["No alert fires."]
    if observation.active_incidents:
        parts.append(f"Incidents: {', '.join(observation.active_incidents)}")
    parts.append(f"Services: {'; '.join(map(_service, observation.services_status))}")
    ended = " The episode has ended." if observation.grade else ""
    parts.append(f"{observation.current_step} of {observation.max_steps} steps used.{ended}")
    return "\n".join(filter(None, parts))
