"""What can be known of a target without running it. Help, tools, prompts and the service map are all made from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from warroom.harness.records.observation import Severity

DOWN = "instances_down"
"""Every service has this signal: how many of its instances should serve, and do not answer."""
MAX_REPLICAS = 8

Role = Literal["primary", "standby", "queue", "consumer"]
"""Oversight protects these parts: a database and its replica, and the server of a queue and its worker."""


@dataclass(frozen=True)
class Service:
    name: str
    calls: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    """These other names are accepted for it."""
    deployable: bool = False
    """A deployable service has releases, scales, and serves metrics. Its instances are ``NAME-1`` and so on."""
    role: Role | None = None
    config_path: str = ""
    headline: tuple[str, str] = ("latency_ms", "{} ms")
    """The service map shows this signal, in this text, while the service has no errors."""
    shortcuts: Mapping[str, str] = field(default_factory=dict)
    """These console lines are offered as buttons, by their labels."""


@dataclass(frozen=True)
class ThirdParty:
    """Another company's system. Services call it, and no responder can see into it or change it."""

    name: str
    callers: tuple[str, ...]
    alert: str
    """This alert fires on a caller whose calls to it fail."""
    lists: Mapping[str, str]
    """``call_provider`` reads these paths, which a drill offers by their labels."""


@dataclass(frozen=True)
class AlertRule:
    """Fires for a service whose signal is above the limit, or is missing although the service is up."""

    name: str
    severity: Severity
    services: tuple[str, ...]
    signal: str
    above: float
    meaning: str


@dataclass(frozen=True)
class PlaceKind:
    """A kind of thing that a diagnosis can point at."""

    form: str
    """A place is written so, with its blanks in capitals."""
    pattern: str
    """This matches every accepted spelling of what follows the kind's name, and has a group for each blank."""
    meaning: str

    @property
    def name(self) -> str:
        return self.form.partition(":")[0]


INSTANCE = PlaceKind(
    "instance:INSTANCE", r":(?P<INSTANCE>[\w-]+)", "One instance or server that is itself broken, or cut off"
)


@dataclass(frozen=True, eq=False)
class Topology:
    title: str
    """A responder is told that it is on call for this, as in "a payments stack"."""
    wiring: str
    """This sentence tells a responder how the services fit together."""
    services: tuple[Service, ...]
    """Customers' requests enter at the first."""
    actions: tuple[str, ...]
    """These action types are offered, and any other is refused."""
    alert_rules: tuple[AlertRule, ...]
    safety_rules: str = ""
    charts: Mapping[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    """A drill shows these charts, each of some services' signals."""
    allowed_rise: Mapping[str, float] = field(default_factory=dict)
    """These signals count resources, and may rise by no more than this during the hold."""
    implied_services: Mapping[str, str] = field(default_factory=dict)
    """Some other names of actions, such as ``restart_database``, mean this service if they name none."""
    queue_keys: tuple[str, ...] = ()
    """Queued work waits under these keys, so deleting one needs the manager's approval."""
    record_tables: tuple[str, ...] = ()
    """The manager never approves removing rows from these tables."""
    log_searches: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Each saved search's id is mapped to its title and its KQL, in which ``{message}`` stands for that field."""
    place_kinds: tuple[PlaceKind, ...] = (INSTANCE,)
    provider: ThirdParty | None = None
    handbook: tuple[str, ...] = ()
    """These files hold the rules of the business."""
    journeys: Mapping[str, str] = field(default_factory=dict)
    """People call each journey's requests by this plural. One that is not listed goes by its own name."""

    @cached_property
    def kinds_of_place(self) -> dict[str, PlaceKind]:
        return {kind.name: kind for kind in self.place_kinds}

    @cached_property
    def by_name(self) -> dict[str, Service]:
        return {service.name: service for service in self.services}

    @cached_property
    def spellings(self) -> dict[str, str]:
        """Maps each name and alias of a service to its name."""
        aliases = {alias: service.name for service in self.services for alias in service.aliases}
        return {name: name for name in self.by_name} | aliases

    @cached_property
    def instance_owners(self) -> dict[str, str]:
        """Maps each name that an instance of a deployable service can have to that service."""
        return {f"{name}-{number}": name for name in self.deployable for number in range(1, MAX_REPLICAS + 1)}

    @property
    def entry(self) -> Service:
        return self.services[0]

    @property
    def deployable(self) -> list[str]:
        return [service.name for service in self.services if service.deployable]

    def with_role(self, role: Role) -> str:
        """Returns the name of the service that has the role, or an empty text if none has."""
        return next((service.name for service in self.services if service.role == role), "")
