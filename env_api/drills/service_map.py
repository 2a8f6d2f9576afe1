"""Lays a topology out for the page: each service's place on the map, and the buttons of its card."""

from functools import cache
from typing import Any

from warroom.harness.language.action import action_model
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import Service, Topology


@cache
def service_map(topology: Topology) -> dict[str, dict[str, Any]]:
    """Describes each service, and any third party, by its name. ``x`` is a share of the map's width."""
    places, calls = {}, _calls(topology)
    for row, names in enumerate(_rows(topology.entry.name, calls)):
        for column, name in enumerate(names):
            places[name] = {"row": row, "x": (column + 0.5) / len(names)}
    services: dict[str, dict[str, Any]] = {
        service.name: {
            "calls": calls[service.name],
            **places[service.name],
            "headline": service.headline,
            "scalable": service.deployable and ActionType.SCALE_SERVICE in topology.actions,
            "buttons": _buttons(service, topology),
        }
        for service in topology.services
    }
    if provider := topology.provider:
        outside = {"callers": provider.callers, "alert": provider.alert, "lists": provider.lists}
        services[provider.name] = {"calls": [], **places[provider.name], "outside": outside}
    return services


def _calls(topology: Topology) -> dict[str, list[str]]:
    calls = {service.name: list(service.calls) for service in topology.services}
    if provider := topology.provider:
        calls[provider.name] = []
        for caller in provider.callers:
            calls[caller].append(provider.name)
    return calls


def _rows(entry: str, calls: dict[str, list[str]]) -> list[list[str]]:
    """Puts each service as many rows down as a request needs calls to reach it. Others stand above what they call."""
    depths = {entry: 0}
    reached = [entry]
    for name in reached:
        for callee in calls[name]:
            if callee not in depths:
                depths[callee] = depths[name] + 1
                reached.append(callee)
    for name, callees in calls.items():
        below = min((depths[callee] for callee in callees if callee in depths), default=1)
        depths.setdefault(name, max(0, below - 1))
    return [[name for name in calls if depths[name] == depth] for depth in sorted(set(depths.values()))]


def _buttons(service: Service, topology: Topology) -> list[dict[str, Any]]:
    """Offers the usual actions as far as the target has them, and then the service's own shortcuts."""
    name = service.name
    usual = [
        (ActionType.QUERY_METRICS, "Metrics", name),
        (ActionType.READ_FILE, "Config", service.config_path),
        (ActionType.LIST_PROCESSES, "Processes", name),
        (ActionType.RESTART_SERVICE, "Restart", name),
        (ActionType.ROLLBACK_DEPLOYMENT, "Roll back", name if service.deployable else ""),
    ]
    lines = {label: f"{each.spec.word} {what}" for each, label, what in usual if what and each in topology.actions}
    parse = action_model(topology).parse
    return [
        {"label": label, "line": line, "changes": parse(line).action_type.spec.kind == "change"}
        for label, line in (lines | dict(service.shortcuts)).items()
    ]
