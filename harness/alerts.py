"""Applies a target's alert rules to the signals of one tick."""

from collections.abc import Iterable

from warroom.harness.records.observation import Alert, Signals
from warroom.harness.records.topology import DOWN, AlertRule


def firing(rules: Iterable[AlertRule], signals: Signals) -> list[Alert]:
    """Returns the alerts that fire. Their messages give the rule and no reading, which takes a look."""
    alerts = []
    for rule in rules:
        for service in rule.services:
            measured = signals.get(service, {})
            value = measured.get(rule.signal)
            if value is None and measured.get(DOWN):
                continue  # ServiceDown says it already.
            if value is None or value > rule.above:
                alerts.append(
                    Alert(
                        alert_id=f"{rule.name}:{service}",
                        name=rule.name,
                        severity=rule.severity,
                        service=service,
                        message=f"{rule.signal} is missing or above {rule.above:g}: {rule.meaning}",
                    )
                )
    return alerts
