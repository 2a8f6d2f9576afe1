"""Lists what an exploration cannot break, so that its silence is not taken for safety."""

from collections.abc import Iterator

from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.steady import SteadyState


def untested(project: Project, settings: Settings, steady: SteadyState) -> Iterator[str]:
    for flow in (*steady.flows, *steady.idle_flows):
        if flow.protocol == "udp":
            yield f"{flow.caller} sends UDP to {flow.callee}:{flow.port}, which is passed on untouched."
        elif flow.protocol == "tcp" and (flow.caller, flow.callee) not in steady.links:
            yield f"{flow.caller} called {flow.callee}:{flow.port} at the start, but not under the workload."
    used = {service for link in steady.links for service in link} | {service for service, _ in settings.entries}
    for name, service in project.services.items():
        if (mode := service.get("network_mode", "")).startswith("service:"):
            yield f"{name} shares the network of {mode.removeprefix('service:')}, and no proxy can sit between them."
        elif name in steady.running and name not in used:
            yield f"The workload never reaches {name}, so its faults show only whether it keeps running."
    for volume in project.spec.get("volumes", {}):
        users = dict.fromkeys(name for name, mount in project.mounts("volume") if mount.get("source") == volume)
        if len(running := [name for name in users if name in steady.running]) > 1:
            yield f"{' and '.join(running)} share the volume {volume}. No proxy sees its files or Unix sockets."
    if settings.skip:
        yield f"The settings skip these experiments: {', '.join(settings.skip)}."
    if not settings.invariant:
        yield "There is no invariant, so a write that was done twice would not be noticed."
