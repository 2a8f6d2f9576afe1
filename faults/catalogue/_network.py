"""Puts a real proxy between an instance and its callers, and finds the instance that they cannot use."""

import re
from importlib.resources import files
from random import Random
from typing import Literal

from warroom.faults.catalogue import _instances
from warroom.faults.desk import Desk
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST
from warroom.harness.stack import START_DEADLINE_S, Instance, Stack
from warroom.harness.waiting import until
from warroom.services.layout import LOG_FOLDER, ServiceName

Behaviour = Literal["refuse", "drop-answers", "hold-answers", "slow-handshake"]
TIMED_OUT = r"(\w+-\d) (?:did not answer in|timed out)"
"""How the gateway names an instance that kept it waiting."""
_PORT_OFFSET = 50
_SOURCE = files(__package__).joinpath("_link.py").read_text()


async def impair(stack: Stack, instance: Instance, behaviour: Behaviour, seconds: float = 0) -> None:
    instance.via_port = instance.port + _PORT_OFFSET
    name, source = f"link-{instance.via_port}", stack.runtime.address(instance.via_port)
    log = f"{LOG_FOLDER}/.{name}"

    async def ready() -> bool:
        return f"{source} is ready" in stack.files.read(log)

    if not stack.runtime.running(name):
        arguments = (source, stack.runtime.address(instance.port), behaviour, str(seconds))
        await stack.spawn(HOST, name, _SOURCE, *arguments, hidden=True)
        if not await until(ready, START_DEADLINE_S):
            raise HarnessError(f"the proxy before {instance.name} did not start")
        stack.files.path(log).unlink()  # A shell would see it.
    stack.publish()


async def impair_one(stack: Stack, service: ServiceName, rng: Random, behaviour: Behaviour, seconds: float = 0) -> None:
    """The link belongs to a machine, so an instance that is replaced there gets the same one."""
    chosen = await _instances.one_of_several(stack, service, rng)

    async def connect(instance: Instance) -> None:
        if instance.name == chosen.name:
            await impair(stack, instance, behaviour, seconds)

    stack.after_start.append(connect)
    await connect(chosen)


def lone_suspect(desk: Desk, pattern: str) -> str | None:
    """The one instance of a service that the gateway complains of, if it is up and its peers serve."""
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
