"""What a responder may know of a user's application before any incident."""

from collections.abc import Sequence

from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import DOWN, INSTANCE, AlertRule, PlaceKind, Service, Topology

CONFIG = PlaceKind(
    "config:SERVICE/KEY",
    r":(?P<SERVICE>[\w.-]+)/(?P<KEY>[\w.-]+)",
    "An environment variable of a service, or its command, mem_limit or networks",
)
ACTIONS = (
    *(ActionType.QUERY_LOGS, ActionType.QUERY_METRICS, ActionType.INSPECT_ALERT, ActionType.LIST_CHANGES),
    *(ActionType.LIST_PROCESSES, ActionType.READ_FILE, ActionType.HELP),
    *(ActionType.RESTART_SERVICE, ActionType.ROLLBACK_DEPLOYMENT, ActionType.TUNE_CONFIG),
    *(ActionType.PRIORITIZE_INCIDENT, ActionType.REPORT, ActionType.NOOP, ActionType.RESOLVE_INCIDENT),
    *(ActionType.WITHDRAW_CAUSE, ActionType.DECLARE_HEALTHY, ActionType.DECLARE_UNFIXABLE),
)


def config_path(service: str) -> str:
    return f"/etc/{service}.conf"


def topology_of(name: str, services: Sequence[str], links: Sequence[tuple[str, str]]) -> Topology:
    """Describes an application whose workload enters at the first of the services."""
    calls = {each: tuple(callee for caller, callee in links if caller == each) for each in services}
    wiring = [f"{each} calls {', '.join(callees)}" for each, callees in calls.items() if callees]
    entry = services[0]
    return Topology(
        title=f"the compose application {name}",
        wiring=(
            f"{'; '.join((f'customers call {entry}', *wiring))}. cat {config_path('SERVICE')} shows a service's "
            "settings, set changes one and makes its containers anew, and rollback undoes the newest such change."
        ),
        services=tuple(
            Service(
                each,
                calls=calls[each],
                aliases=(each.lower(),),
                config_path=config_path(each),
                headline=("latency_ms", "{} ms") if each == entry else ("instances_up", "{} up"),
                shortcuts={"Roll back": f"rollback {each}"},
            )
            for each in services
        ),
        actions=ACTIONS,
        alert_rules=(
            AlertRule("ServiceDown", "page", tuple(services), DOWN, 0, "containers that do not run, or do not listen"),
            AlertRule("HighErrorRate", "page", (entry,), "error_rate", 0, "the share of journeys that fail"),
        ),
        charts={"errors": ((entry, "error_rate"),), "latency": ((entry, "latency_ms"),)},
        place_kinds=(CONFIG, INSTANCE),
    )
