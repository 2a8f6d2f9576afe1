"""Ships a patch as an ordinary release, whether it is harmless or not."""

from random import Random

from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.releases import Patch, Release, Sidecar
from warroom.harness.targets.shop.stack import Stack

_NOTES = (
    "Tidy up limits",
    "Align with the API guide",
    "Follow up on review comments",
    "Prepare for the new tenant model",
    "Simplify error handling",
    "Small clean-ups",
    "Weekly release",
    "Speed up the hot path",
    "Groundwork for regional routing",
    "Merge the release branch",
    "Fixes from the bug bash",
    "Changes asked for by support",
)


def release_note(rng: Random) -> str:
    """Draws a release's note. Harmless and harmful releases share one list, so that a note gives nothing away."""
    return rng.choice(_NOTES)


def version_step(rng: Random) -> int:
    return rng.randint(1, 3)


async def ship(
    stack: Stack, service: ServiceName, rng: Random, note: str, patch: Patch, sidecars: tuple[Sidecar, ...] = ()
) -> Release:
    release = stack.releases[service].cut(patch, version_step(rng), sidecars)
    if not await stack.deploy(release, note):
        raise HarnessError(f"a release of {service} did not start: {stack.log_tail(stack.instances[service][0])}")
    return release
