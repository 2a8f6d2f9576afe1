"""Other spellings of actions, services and parameters. Nothing behind ``Action`` knows them."""

import json
from typing import Any

from warroom.harness.errors import Refused
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import Topology

ACTIONS: dict[str, ActionType] = {name: each for each in ActionType for name in (each.value, *each.spec.aliases)}
"""Each name and alias of an action is mapped to its type."""
PARAMETERS = {"target": "service", "service_id": "service"}
LEVELS = {"warn": "warning", "err": "error", "fatal": "error"}


def given_fields(given: dict[str, Any], topology: Topology) -> dict[str, Any]:
    """Returns an object's fields, flat and under their standard names, without those that are null or empty."""
    nested = given.get("params") or {}
    if not isinstance(nested, dict):
        raise Refused("params must be an object")
    named = _standard_value("action_type", given.get("action_type") or nested.get("action_type") or "", topology)
    action_type = ACTIONS.get(named)
    may_be_empty = [each.name for each in action_type.spec.takes if each.may_be_empty] if action_type else []
    names = PARAMETERS | {"value": "replicas"} if action_type == ActionType.SCALE_SERVICE else PARAMETERS
    fields: dict[str, Any] = {}
    for spelling, value in (*nested.items(), *given.items()):
        if value is None or spelling in ("params", "metadata"):
            continue
        name = names.get(spelling, spelling)
        value = _standard_value(name, value, topology)
        if value == "" and name not in may_be_empty:
            continue
        if str(fields.setdefault(name, value)) != str(value):
            raise Refused(f"{name!r:.50} is given twice, as {fields[name]!r:.50} and {value!r:.50}; give it once")
    return fields


def _standard_value(name: str, value: Any, topology: Topology) -> Any:
    match name, value:
        case "action_type", _:
            return str(value).strip().lower()
        case "service", _:
            service = str(value).strip().lower()
            return topology.spellings.get(service, service)
        case "level", str():
            level = value.strip().lower()
            return LEVELS.get(level, level)
        case "query" | "command" | "metric" | "trace_id" | "version" | "path" | "incident_id" | "instance", str():
            return value.strip()
        case "method", str():
            return value.strip().upper()
        case "body", str():
            return value.strip()
        case "body", dict():
            return json.dumps(value, default=str, skipkeys=True)
        case "value", bool():
            return str(value).lower()
        case "root_cause", list():
            return ",".join(map(str, value))
    return value


def standard(fields: dict[str, Any], topology: Topology) -> dict[str, Any]:
    """Returns the fields with the action's standard name, and with the service that its other name implies."""
    name = fields.get("action_type", "")
    if ACTIONS.get(name) not in topology.actions:
        problem = f"unknown action_type {name[:50]!r}" if name else "action_type is missing"
        raise Refused(f"{problem}; choose from: {', '.join(topology.actions)}, console")
    fields = fields | {"action_type": ACTIONS[name]}
    if name in topology.implied_services:
        fields.setdefault("service", topology.implied_services[name])
    if (service := fields.get("service")) and service not in topology.by_name:
        owner = topology.instance_owners.get(service)
        hint = f" ({service} is an instance of {owner})" if owner else ""
        raise Refused(f"unknown service {service[:50]!r}{hint}; choose from: {', '.join(topology.by_name)}")
    return fields
