"""Ships a patch as an ordinary release, whether it is harmless or not."""

from random import Random

from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.releases import Patch, Release, Sidecar
from warroom.harness.targets.shop.stack import Stack


async def ship(
    stack: Stack, service: ServiceName, rng: Random, note: str, patch: Patch, sidecars: tuple[Sidecar, ...] = ()
) -> Release:
    release = stack.releases[service].cut(patch, rng.randint(1, 3), sidecars)
    if not await stack.deploy(release, note):
        raise HarnessError(f"a release of {service} did not start: {stack.log_tail(stack.instances[service][0])}")
    return release
