"""Writes the alert rules in Prometheus's language: ``python -m warroom.observability.prometheus_rules > rules.yml``."""

from collections.abc import Iterable
from typing import Any

import yaml

from warroom.harness.records.topology import DOWN, AlertRule

SIGNAL_PREFIX = "warroom_stack_"
"""A signal's series is named by this and the signal, and labelled with its service."""
HEADER = "# Generated from the shop's alert rules by `python -m warroom.observability.prometheus_rules`.\n"


def _alert(rule: AlertRule, service: str) -> dict[str, Any]:
    series, down = (f'{SIGNAL_PREFIX}{signal}{{service="{service}"}}' for signal in (rule.signal, DOWN))
    missing = f"absent({series})" if rule.signal == DOWN else f"(absent({series}) unless on (service) {down} > 0)"
    return {
        "alert": rule.name,
        "expr": f"max by (service) ({series}) > {rule.above:g} or {missing}",
        "labels": {"severity": rule.severity, "service": service},
        "annotations": {"summary": f"{rule.signal} is missing or above {rule.above:g}: {rule.meaning}"},
    }


def rules_file(rules: Iterable[AlertRule]) -> str:
    alerts = [_alert(rule, str(service)) for rule in rules for service in rule.services]
    return HEADER + yaml.safe_dump({"groups": [{"name": "warroom", "rules": alerts}]}, sort_keys=False, width=1000)


if __name__ == "__main__":
    from warroom.harness.targets.shop.topology import ALERT_RULES

    print(rules_file(ALERT_RULES), end="")
