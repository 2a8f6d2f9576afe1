"""Puts a real proxy between an instance and its callers, and finds the instance that they cannot use."""

import re
from collections.abc import Sequence
from importlib.resources import files
from random import Random
from typing import Literal

from warroom.faults.catalogue import _instances
from warroom.faults.desk import Desk
from warroom.faults.places import Places
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, LOG_FOLDER
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.machine import START_DEADLINE_S, Instance
from warroom.harness.targets.shop.provider import CardProvider
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until

Behaviour = Literal["refuse", "drop-answers", "hold-answers", "hold-first-answer", "slow-handshake"]
TIMED_OUT = r"(\w+-\d) (?:did not answer in|timed out)"
"""The gateway names an instance that kept it waiting in these words."""
_PORT_OFFSET = 50
_SOURCE = files(__package__).joinpath("_link.py").read_text()


async def impair(
    stack: Stack, instances: Sequence[Instance | CardProvider], behaviour: Behaviour, seconds: float = 0
) -> None:
    """Puts a proxy before the instances. It belongs to their machines, so one that is replaced gets the same."""
    detours = {each.name: each.port + _PORT_OFFSET for each in instances}
    runtime = stack.runtime
    ends = [(runtime.listen_address(detours[each.name], HOST), runtime.address(each.port)) for each in instances]
    addresses = [address for pair in ends for address in pair]
    name = f"link-{min(detours.values())}"
    log = f"{LOG_FOLDER}/.{name}"

    async def ready() -> bool:
        return "ready" in stack.files.read(log).splitlines()

    await stack.spawn(HOST, name, _SOURCE, behaviour, str(seconds), *addresses, hidden=True)
    if not await until(ready, START_DEADLINE_S):
        raise HarnessError(f"the proxy before {instances[0].name} did not start")
    stack.files.path(log).unlink()  # A shell would see it.
    stack.detours |= detours
    stack.publish()


async def impair_one(
    stack: Stack, service: ServiceName, rng: Random, behaviour: Behaviour, seconds: float = 0
) -> Places:
    instance = await _instances.one_of_several(stack, service, rng)
    await impair(stack, [instance], behaviour, seconds)
    return [f"instance:{instance.name}"]


def lone_suspect(desk: Desk, pattern: str) -> str | None:
    """Returns the one instance of a service that the gateway complains of, if it is up and its peers serve."""
    spread = [
        name for name in ("auth", "payments") if desk.replicas(name) > 1 and not desk.alerting("ServiceDown", name)
    ]
    if not spread or not desk.alerting("HighErrorRate", "gateway"):
        return None
    blamed: set[str] = set(re.findall(pattern, desk.errors("gateway")))
    for service in spread:
        if any(name.startswith(service) for name in blamed):
            serving = _instances.serving(desk, service)
            if len(suspects := blamed & serving.keys()) == 1 and len(serving) > 1:
                return suspects.pop()
    return None
