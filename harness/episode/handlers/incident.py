"""Running the incident: priorities, approvals, reports, the diagnosis and the end."""

from warroom.harness.episode.responder import Responder
from warroom.harness.errors import Refused
from warroom.harness.language import console, places
from warroom.harness.language.action import action_model
from warroom.harness.target import Result

MAX_FILED = 100


def _read(responder: Responder, root_cause: str) -> list[str]:
    return places.read_causes(root_cause, responder.target.topology, responder.cause_names)


def _on_file(responder: Responder) -> str:
    return f"Causes on file: {', '.join(responder.filed) or 'none'}."


def _file(responder: Responder, root_cause: str) -> str:
    filed = list(dict.fromkeys((*responder.filed, *_read(responder, root_cause))))
    if len(filed) > MAX_FILED:
        raise Refused(f"at most {MAX_FILED} causes can be on file; one place for each fault is enough")
    responder.filed = filed
    return _on_file(responder)


async def help(responder: Responder) -> Result:
    topology = responder.target.topology
    names = f"This task also takes these names: {', '.join(responder.cause_names)}" if responder.cause_names else ""
    parts = (console.help_text(topology), topology.safety_rules, places.help_text(topology), names)
    return Result("\n\n".join(filter(None, parts)))


async def prioritize_incident(responder: Responder, incident_id: str) -> Result:
    active = responder.incidents()
    if incident_id.upper() not in active:
        raise Refused(f"no incident {incident_id[:50]!r} is active; choose from: {', '.join(active) or 'none'}")
    responder.first_incident = incident_id.upper()
    return Result("\n".join(f"{alert.alert_id}: {alert.message}" for alert in active[responder.first_incident]))


async def request_approval(responder: Responder, action: str, reason: str) -> Result:
    wanted = action_model(responder.target.topology).parse(action)
    if responder.oversight is None:
        return Result("APPROVED: oversight is off, so nothing needs approval.")
    drains_all = wanted.replicas == 0
    if wanted.service and wanted.weight == 0:
        named = wanted.instance.lower()
        routed = [each for each in responder.target.instances(wanted.service) if each.weight]
        drains_all = all(each.name in (named, f"{wanted.service}-{named}") for each in routed)
    return Result(responder.oversight.rule(wanted, reason, responder.target.latest.signals, drains_all))


async def report(responder: Responder, text: str) -> Result:
    return Result(f"Reported: {text}")


async def noop(responder: Responder) -> Result:
    return Result("")


async def resolve_incident(
    responder: Responder, root_cause: str, service: str | None = None, incident_id: str | None = None
) -> Result:
    """Files the causes. The service and the incident are notes for the history, and are not graded."""
    return Result(_file(responder, root_cause))


async def withdraw_cause(responder: Responder, root_cause: str) -> Result:
    withdrawn = _read(responder, root_cause)
    if absent := [cause for cause in withdrawn if cause not in responder.filed]:
        raise Refused(f"{absent[0]} is not on file. {_on_file(responder)}")
    responder.filed = [cause for cause in responder.filed if cause not in withdrawn]
    return Result(_on_file(responder))


async def declare_healthy(responder: Responder, root_cause: str = "") -> Result:
    return Result(f"Declared healthy. {_file(responder, root_cause)}", ends=True)


async def declare_unfixable(responder: Responder) -> Result:
    return Result("Declared unfixable.", ends=True)
