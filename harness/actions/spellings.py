"""Other spellings of actions, services and parameters. Nothing behind ``Action`` knows them."""

from typing import Any

from warroom.harness.actions.table import SPECS, ActionType
from warroom.harness.errors import Refused
from warroom.services.layout import APPS, MAX_REPLICAS, ServiceName, instance_name

ACTIONS = {
    "inspect_logs": "query_logs",
    "inspect_metrics": "query_metrics",
    "inspect_traces": "trace_request",
    "restart_database": "restart_service",
    "rollback_service": "rollback_deployment",
    "rollback_release": "rollback_deployment",
    "scale_workers": "scale_service",
}
IMPLIED_SERVICE = {"restart_database": "db", "scale_workers": "gateway"}
SERVICES = {
    **{service.value: service.value for service in ServiceName},
    "nginx": "edge",
    "api_gateway": "gateway",
    "api_workers": "gateway",
    "queue_service": "worker",
    "redis": "cache",
    "database": "db",
    "postgres": "db",
}
INSTANCES = {instance_name(service, n): service for service in APPS for n in range(1, MAX_REPLICAS + 1)}
PARAMETERS = {"target": "service", "service_id": "service"}
LEVELS = {"warn": "warning", "err": "error", "fatal": "error"}
MAY_BE_EMPTY = ((ActionType.EDIT_FILE, "new"), (ActionType.TUNE_CONFIG, "value"))
"""An empty text is a real value for these. Anywhere else it stands for none."""


def given_fields(given: dict[str, Any]) -> dict[str, Any]:
    """The fields of an object, flat and under their standard names, without those that are null or empty."""
    nested = given.get("params") or {}
    if not isinstance(nested, dict):
        raise Refused("params must be an object")
    action_type = _standard_value("action_type", given.get("action_type") or nested.get("action_type") or "")
    action_type = ACTIONS.get(action_type, action_type)
    names = PARAMETERS | {"value": "replicas"} if action_type == ActionType.SCALE_SERVICE else PARAMETERS
    fields: dict[str, Any] = {}
    for spelling, value in (*nested.items(), *given.items()):
        if value is None or spelling in ("params", "metadata"):
            continue
        name = names.get(spelling, spelling)
        value = _standard_value(name, value)
        if value == "" and (action_type, name) not in MAY_BE_EMPTY:
            continue
        if str(fields.setdefault(name, value)) != str(value):
            raise Refused(f"{name!r:.50} is given twice, as {fields[name]!r:.50} and {value!r:.50}; give it once")
    return fields


def _standard_value(name: str, value: Any) -> Any:
    match name, value:
        case "action_type", _:
            return str(value).strip().lower()
        case "service", _:
            return SERVICES.get(service := str(value).strip().lower(), service)
        case "level", str():
            return LEVELS.get(level := value.strip().lower(), level)
        case "query" | "command" | "metric" | "trace_id" | "version" | "path" | "incident_id" | "instance", str():
            return value.strip()
        case "value", bool():
            return str(value).lower()
        case "root_cause", list():
            return ",".join(map(str, value))
    return value


def standard(fields: dict[str, Any]) -> dict[str, Any]:
    """The given fields, with the action's standard name and the service that its other name implies."""
    name = fields.get("action_type", "")
    fields = fields | {"action_type": ACTIONS.get(name, name)}
    if fields["action_type"] not in SPECS:
        problem = f"unknown action_type {name[:50]!r}" if name else "action_type is missing"
        raise Refused(f"{problem}; choose from: {', '.join(ActionType)}, console")
    if name in IMPLIED_SERVICE:
        fields.setdefault("service", IMPLIED_SERVICE[name])
    if (service := fields.get("service")) and service not in SERVICES:
        hint = f" ({service} is an instance of {INSTANCES[service]})" if service in INSTANCES else ""
        raise Refused(f"unknown service {service[:50]!r}{hint}; choose from: {', '.join(ServiceName)}")
    return fields
