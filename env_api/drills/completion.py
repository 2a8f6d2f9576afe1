"""Completes a console line, for the page and the terminal. It offers only what a responder may know for free."""

import re
from dataclasses import dataclass

from warroom.harness.episode.episode import Episode
from warroom.harness.language.console import commands
from warroom.harness.language.declarations import ActionType, Spec
from warroom.harness.records.topology import Topology
from warroom.observability.logs import LEVELS


@dataclass(frozen=True)
class Completion:
    usage: str
    """This is the usage of the command that the line begins with."""
    options: list[tuple[str, str]]
    """Each option could replace the line's last word, and comes with a note."""


def complete(line: str, episode: Episode) -> Completion:
    topology = episode.target.topology
    specs, before = commands(topology), line.split()
    typed = before.pop().lower() if before and not line[-1].isspace() else ""
    if not before:
        return Completion("", [(word, spec.summary) for word, spec in specs.items() if word.startswith(typed)])
    if (spec := specs.get(before[0].lower())) is None:
        return Completion("", [])
    service = before[1] if len(before) > 1 and before[1] in topology.by_name else None
    name = _parameter_at(spec, len(before) - 1)
    if name == "root_cause":
        values = episode.history.filed if spec is ActionType.WITHDRAW_CAUSE.spec else _places(typed, episode)
    elif name == "path" and spec is ActionType.PROBE.spec:  # It is a route, and no file.
        values = []
    else:
        values = _services(spec, topology) if name == "service" else _values(name, service, episode)
    matching = [value for value in values if value.lower().startswith(typed)]
    matching = matching or [value for value in values if typed in value.lower()]
    return Completion(f"{spec.usage}: {spec.summary}", [(value, "") for value in matching])


def _parameter_at(spec: Spec, position: int) -> str:
    """Returns the parameter that the word at this position fills, or an empty text if there is none."""
    if "root_cause" in spec.parameters:  # It takes any number of words.
        return "root_cause"
    parameters = list(spec.parameters)
    return parameters[position] if position < len(parameters) else ""


def _services(spec: Spec, topology: Topology) -> list[str]:
    match spec.applies_to:
        case "deployable":
            return topology.deployable
        case "database":
            return [each.name for each in topology.services if each.role in ("primary", "standby")]
    return list(topology.by_name)


def _places(typed: str, episode: Episode) -> list[str]:
    """Returns the ways to go on with a place, as far as its next blank. They are the same whatever is broken."""
    topology = episode.target.topology
    name, colon, rest = typed.partition(":")
    kind = topology.kinds_of_place.get(name)
    if kind is None or not colon:
        return ["".join(each.form.partition(":")[:2]) for each in topology.place_kinds]
    owned = re.fullmatch(r"\w+:SERVICE(\W)(\w+)", kind.form)
    if owned is None:
        return [f"{name}:{value}" for value in _values(name, None, episode)]
    mark, blank = owned[1], owned[2].lower()
    service, marked, _ = rest.partition(mark)
    if marked and service in topology.by_name:
        return [f"{name}:{service}{mark}{value}" for value in _values(blank, service, episode)]
    return [f"{name}:{each}{mark}" for each in (topology.deployable if blank == "version" else topology.by_name)]


def _values(parameter: str, service: str | None, episode: Episode) -> list[str]:
    observation, target = episode.observation, episode.target
    match parameter:
        case "level":
            return list(LEVELS)
        case "method":
            return ["GET", "POST"]
        case "alert_id":
            return [alert.alert_id for alert in observation.alerts]
        case "incident_id":
            return observation.active_incidents
        case "metric" if service:
            return list(target.latest.signals[service])
        case "instance":
            services = [service] if service else target.topology.by_name
            return [each.name for name in services for each in target.instances(name)]
    return target.choices(parameter, service, with_looks=episode.live)
