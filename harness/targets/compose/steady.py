"""How a copy behaves when nothing is wrong, and whether it has come back to that."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from warroom.harness.errors import Refused
from warroom.harness.targets.compose.copy import Copy, Flow
from warroom.harness.targets.compose.settings import Settings
from warroom.harness.targets.compose.workload import Sample, Workload

MIN_ROUNDS = 3
MEASURED_S = 3
CLIENT_ERROR_PATIENCE_S = 5
"""A service that answers with a 4xx is up, so the request is more likely wrong than early."""


def all_ok(samples: list[Sample]) -> bool:
    return all(sample.outcome == "ok" for sample in samples)


async def warm_up(workload: Workload) -> None:
    """Plays until a whole round passes. Raises Refused if none does in time."""
    copy, started = workload.copy, time.monotonic()
    refused_since: float | None = None
    while not all_ok(played := await workload.round()):
        failure, now = next(sample for sample in played if sample.outcome != "ok"), time.monotonic()
        refused_since = (refused_since or now) if 0 < failure.status < 500 else None
        if now - started > copy.settings.start_s or now - (refused_since or now) > CLIENT_ERROR_PATIENCE_S:
            problem = f"{failure.detail}.{await _describe_entries(copy)}{await copy.troubles()}"
            raise Refused(f"the workload fails with no fault at all. {problem}")
    copy.start_s += time.monotonic() - started


async def _describe_entries(copy: Copy) -> str:
    """Says what each entry of the workload listens on instead, or else what it last logged."""
    await copy.refresh()
    text = ""
    for service, port in copy.settings.entries:
        ports = sorted({each for instance in copy.listening[service] for each in instance})
        if port not in ports:
            text += f" Inside its container, {service} listens on: {', '.join(map(str, ports)) or 'no port'}."
        elif instances := copy.instances(service):
            text += f" The log of {service} ends: {await copy.log_tail(instances[0])}"
    return text


@dataclass(frozen=True)
class SteadyState:
    samples: list[Sample]
    flows: list[Flow]
    """The workload, or the application by itself, kept these busy."""
    idle_flows: list[Flow]
    """These were seen only while the application started."""
    running: list[str]
    """These services keep running. The others are jobs that have finished."""

    @classmethod
    async def measure(cls, workload: Workload) -> "SteadyState":
        """Raises Refused unless the workload passes every time, and the invariant holds."""
        copy, invariant = workload.copy, workload.settings.invariant
        await warm_up(workload)
        before, started = await copy.traffic(), time.monotonic()
        rounds: list[list[Sample]] = []
        while len(rounds) < MIN_ROUNDS or time.monotonic() - started < MEASURED_S:
            rounds.append(await workload.round())
        after, samples = await copy.traffic(), [sample for played in rounds for sample in played]
        if failures := [sample for sample in samples if sample.outcome != "ok"]:
            raise Refused(
                f"there is no steady state: {len(failures)} of {len(samples)} journeys failed with no fault at all. "
                f"{failures[0].detail}"
            )
        if invariant and (checked := await workload.run("the invariant", invariant)).outcome != "ok":
            raise Refused(f"with no fault at all, {checked.detail}")
        await copy.refresh()
        return cls(
            samples,
            flows=sorted(flow for flow, count in after.items() if count > before.get(flow, 0)),
            idle_flows=sorted(flow for flow, count in after.items() if count == before.get(flow)),
            running=list(dict.fromkeys(each.service for each in copy.containers if not each.has_finished)),
        )

    @property
    def links(self) -> list[tuple[str, str]]:
        """Returns each caller and callee between which a fault can be put."""
        return list(dict.fromkeys((flow.caller, flow.callee) for flow in self.flows if flow.protocol != "udp"))

    def speaks_http(self, caller: str, callee: str) -> bool:
        return any((flow.caller, flow.callee, flow.protocol) == (caller, callee, "http") for flow in self.flows)

    def ports(self, service: str, settings: Settings) -> set[int]:
        """Returns the TCP ports on which the service was called, by the workload or by another service."""
        called = [(flow.callee, flow.port) for flow in self.flows if flow.protocol != "udp"]
        return {port for callee, port in (*called, *settings.entries) if callee == service}

    async def await_return(
        self, copy: Copy, play_round: Callable[[], Awaitable[list[Sample]]], give_up_at_s: float
    ) -> tuple[float, str]:
        """Plays until several rounds in a row pass, and every container runs and listens as it did.

        Returns the time of the last problem, which is 0 if there was none, and that problem if it outlasted the wait.
        """
        needed = 1 if copy.settings.command else MIN_ROUNDS
        passed, last_problem_s = 0, 0.0
        while passed < needed:
            problem = next((each.detail for each in await play_round() if each.outcome != "ok"), "")
            if not problem and passed == needed - 1:
                problem = await self.missing(copy)
            if not problem:
                passed += 1
                continue
            passed, last_problem_s = 0, time.monotonic()
            if last_problem_s > give_up_at_s:
                return last_problem_s, problem
        return last_problem_s, ""

    async def missing(self, copy: Copy) -> str:
        """Names a container that does not run or listen as it did, which the workload alone may not notice."""
        await copy.refresh()
        linked = {service for link in self.links for service in link}
        for each in copy.containers:
            is_slow_job = each.has_finished and each.service not in linked
            if each.service in self.running and each.state != "running" and not is_slow_job:
                return f"{each.name} is {each.account}"
        for service in self.running:
            for port in self.ports(service, copy.settings):
                if not all(port in ports for ports in copy.listening[service]):
                    return f"{service} does not listen on {port}"
        return ""
