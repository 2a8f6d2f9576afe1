"""Turns what an agent was shown into named numbers. No signal, service or alert is known here by name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from warroom.agents.scripted.change_log import NUMBER, ChangeLog, growth
from warroom.harness.records.observation import Observation

Features = dict[str, float]
"""A feature that is missing counts as 0."""

GLANCES = ("metrics", "changes")
"""``memoriser-glance`` takes these looks first."""


def figures(observation: Observation) -> dict[str, dict[str, float]]:
    """Returns every number that an observation gives, by service and then by name."""
    found: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for status in observation.services_status:
        found[status.name] |= _numbers(status.model_dump())
    for service, signals in observation.metrics_summary.items():
        found[service] |= _numbers(signals)
    return found


def _numbers(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _numbers(value, f"{prefix}{name}.")
        elif isinstance(value, int | float):
            yield prefix + name, float(value)


def _words(about: str, text: str) -> Features:
    return {f"{about} says {word}": 1 for word in re.findall(r"[a-z_]{3,}", text.lower())}


def _by_service(about: str, by_service: Mapping[str, Mapping[str, float]]) -> Features:
    """Gives each figure, and its highest value in any service, which is the same wherever a fault was aimed."""
    found: Features = {}
    for service, signals in by_service.items():
        for name, value in signals.items():
            found[f"{about} {service} {name}"] = value
            found[f"{about} highest {name}"] = max(value, found.get(f"{about} highest {name}", value))
    return found


def _ratios(by_service: Mapping[str, Mapping[str, float]]) -> Features:
    """Compares each service's figures with the first service's, since a ratio holds where the traffic is drawn."""
    first, *others = by_service or [""]
    return {
        f"ratio {service} {name}": value / by_service[first][name]
        for service in others
        for name, value in by_service[service].items()
        if by_service[first].get(name)
    }


def of_observation(observation: Observation) -> Features:
    """Returns the features of the free fields. Logs and outputs are left out, since only a step fills them."""
    by_service = figures(observation)
    found = _by_service("signal", by_service) | _ratios(by_service) | _words("briefing", observation.briefing)
    found |= {"step": observation.current_step, "steps allowed": observation.max_steps}
    found |= {"damage": observation.damage_score, "incidents": len(observation.active_incidents)}
    for status in observation.services_status:
        found[f"status {status.name} {status.status}"] = 1
        found[f"services {status.status}"] = found.get(f"services {status.status}", 0) + 1
        if parts := re.findall(r"\d+", status.version):
            found[f"version {status.name}"] = int(parts[-1])
    for alert in observation.alerts:
        found |= {f"alert {alert.name}": 1, f"alert {alert.name} on {alert.service}": 1}
        found |= _words("alert", alert.message)
        for counted in (f"alerts of {alert.severity}", f"alerts on {alert.service}"):
            found[counted] = found.get(counted, 0) + 1
        if figure := re.search(NUMBER, alert.message):
            found[f"figure {alert.name} on {alert.service}"] = float(figure[0])
    return found


def of_glances(metrics: str, log: ChangeLog) -> Features:
    """Returns the features of a bare ``metrics`` and a bare ``changes``."""
    by_service = {
        line.split()[0].rstrip(":"): {name: float(value) for name, value in pairs}
        for line in metrics.splitlines()
        if (pairs := re.findall(rf"([\w.]+)=({NUMBER})", line))
    }
    found = _by_service("metric", by_service) | _words("jobs", " ".join(log.jobs)) | {"jobs": len(log.jobs)}
    for age, entry in enumerate(log.entries, 1):
        about = f"{entry.kind} of {entry.service}"
        found[f"count of {about}"] = found.get(f"count of {about}", 0) + 1
        found.setdefault(f"recency of {about}", 1 / age)
        found |= _words(entry.kind, entry.summary)
        old = entry.settings("-")
        for key, value in entry.settings("+").items():
            found[f"set {entry.service} {key}"] = 1
            found.setdefault(f"growth of {entry.service} {key}", growth(old.get(key, ""), value))
    return found
