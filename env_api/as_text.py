"""Observations and actions as a language model meets them: plain text in, tool calls out."""

from typing import Any

from warroom.faults.registry import faults
from warroom.harness.actions import console
from warroom.harness.actions.model import parameters_schema
from warroom.harness.actions.table import SPECS
from warroom.harness.observation import Observation, ServiceStatus

DUTY = (
    "You are the on-call engineer of a live payments stack. Each action uses one step, and the steps are limited. "
    "Look before you change anything: needless changes lower the score, and so does losing or doubling a payment. "
    "The alert may be a false alarm. A repair must last through a restart. When service is back, end with "
    "declare_healthy, naming the root causes that you found"
)


def rules() -> str:
    return f"{DUTY}, from this list: {', '.join(faults())}."


def console_rules() -> str:
    return f"{rules()}\n\nAnswer with one command on one line. declare_healthy is written done.\n{console.help_text()}"


def tools() -> list[dict[str, Any]]:
    """Each action's ``name``, ``description`` and ``parameters``."""
    return [
        {"name": name.value, "description": spec.summary, "parameters": parameters_schema(name)}
        for name, spec in SPECS.items()
    ]


def _service(each: ServiceStatus) -> str:
    errors = f" {each.error_rate:.0%} errors" if each.error_rate else ""
    return f"{each.name} {each.status} x{each.replicas} {each.version}".rstrip() + errors


def describe(observation: Observation, before: Observation | None = None) -> str:
    """The briefing is left out if ``before`` had the same. The grade, which holds the answer, always is."""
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
