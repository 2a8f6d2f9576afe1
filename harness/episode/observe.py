"""Builds the observation from the last tick."""

from typing import Literal

from warroom.harness.episode.handlers.telemetry import MAX_LOG_LINES
from warroom.harness.episode.responder import Responder
from warroom.harness.records.history import History
from warroom.harness.records.observation import Alert, Observation, ServiceStatus, on_pager
from warroom.harness.records.topology import DOWN
from warroom.harness.target import Result, Target

_OVERSIGHT = (
    "Restarting the primary, failing over, draining traffic, purging the queue and destructive SQL need "
    "request_approval first."
)
NAMES_TOO = "This task also takes a fault's name, from the list in help."


def page(alerts: list[Alert], ticket: str) -> str:
    """Returns what is particular to the incident: the gravest alerts, and any ticket."""
    paging = [f"{alert.name} on {alert.service}" for alert in alerts if alert.severity == "page"]
    warnings = [f"{alert.name} on {alert.service}" for alert in alerts if alert.severity == "warning"]
    lines = []
    if paging:
        lines.append(f"PAGE: {', '.join(paging)}.")
    elif warnings:
        lines.append(f"WARNING: {', '.join(warnings)}.")
    if ticket:
        lines.append(f"TICKET: {ticket}")
    return "\n".join(lines)


def briefing(page: str, responder: Responder, advice: str) -> str:
    """Returns the page, followed by the standing instructions."""
    topology = responder.target.topology
    duty = (
        f"You are on call for {topology.title}: {topology.wiring} Find what is wrong, if anything is, repair it with "
        "few changes, then declare_healthy with the root causes, each as a place such as "
        f"{topology.place_kinds[0].form}. help lists the commands and the kinds of place."
    )
    if responder.cause_names:
        duty += f" {NAMES_TOO}"
    rules = f"RULES: {topology.safety_rules}" if topology.safety_rules else ""
    return "\n".join(filter(None, (page, duty, advice, rules, _OVERSIGHT if responder.oversight else "")))


def _status(target: Target, service: str) -> ServiceStatus:
    figures, instances = target.latest.signals[service], target.instances(service)
    routed = [each for each in instances if each.weight]
    status: Literal["healthy", "degraded", "down"] = "healthy"
    if figures[DOWN] >= max(1, len(routed)):
        status = "down"
    elif any(alert.service == service and alert.severity == "page" for alert in target.latest.alerts):
        status = "degraded"
    return ServiceStatus(
        name=service,
        status=status,
        latency_ms=figures.get("latency_ms"),
        error_rate=figures.get("error_rate"),
        cpu_percent=figures.get("cpu_percent"),
        memory_percent=figures.get("memory_percent"),
        replicas=len(instances),
        version=target.version(service),
    )


def seen_damage(history: History) -> float:
    """Returns the damage so far, less the wrong answers, which only the grader can tell from right ones."""
    return min(1, sum(tick.error_share for tick in history.ticks) / history.rules.max_ticks)


def observe(responder: Responder, history: History, steps: int, briefing: str, result: Result) -> Observation:
    target, drift = responder.target, responder.drift
    seen = [line for lines in responder.seen_logs.values() for line in lines]
    return Observation(
        briefing=briefing,
        alerts=target.latest.alerts,
        services_status=[_status(target, service) for service in target.topology.by_name],
        metrics_summary={name: drift.apply(on_pager(figures)) for name, figures in target.latest.signals.items()},
        recent_logs=[drift.apply(line) for line in seen[-MAX_LOG_LINES:]],
        active_incidents=list(responder.incidents()),
        current_step=steps,
        max_steps=history.rules.max_steps,
        damage_score=history.grade.damage if history.grade else round(seen_damage(history), 4),
        output=result.output,
        error=result.error,
        grade=history.grade,
    )
