"""What the faults that hit one instance among several share."""

from random import Random

from warroom.faults.desk import Desk
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.stack import Stack


async def one_of_several(stack: Stack, service: ServiceName, rng: Random) -> Instance:
    """Scales the service out, and picks an instance. Half the time it is the first, which scaling in would keep."""
    await stack.scale(service, max(len(stack.instances[service]), rng.randint(2, 3)))
    first, *others = stack.instances[service]
    return first if rng.random() < 0.5 else rng.choice(others)


def serving(desk: Desk, service: str) -> dict[str, dict[str, str]]:
    """Returns the instances that are up and have weight, by name, with their figures of the last tick."""
    rows = desk.rows(f"metrics {service}")
    return {row["instance"]: row for row in rows if row["state"] == "up" and row["weight"] != "0"}


def drain(desk: Desk, instance: str) -> bool:
    return desk.do(f"weight {instance.partition('-')[0]} {instance} 0", cause=f"instance:{instance}")
