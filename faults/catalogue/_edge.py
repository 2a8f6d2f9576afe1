"""What the faults in nginx.conf share."""

from random import Random

from warroom.faults.desk import Desk
from warroom.faults.places import Places
from warroom.faults.world.tuning import config_note
from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import SERVICES, ServiceName
from warroom.harness.targets.shop.releases import Patch, patched
from warroom.harness.targets.shop.stack import Stack

PATH = SERVICES[ServiceName.EDGE].config_path
MAIN_LOCATION = "        location / {\n"


async def rewrite(stack: Stack, rng: Random, patch: Patch) -> Places:
    """Patches the file and restarts nginx. Returns the directives that have changed."""
    stack.write_config(ServiceName.EDGE, patched(stack.config(ServiceName.EDGE), patch), config_note(rng))
    if not await stack.restart(ServiceName.EDGE):
        raise HarnessError(f"nginx did not start: {stack.log_tail(stack.instances[ServiceName.EDGE][0])}")
    return stack.changes[-1].places


def with_location(stack: Stack, block: str) -> Policy:
    """Returns the policy whose file is today's, with one more location."""
    text = patched(stack.config(ServiceName.EDGE), {MAIN_LOCATION: block + MAIN_LOCATION})
    return Policy(ServiceName.EDGE, file=text)


def config(desk: Desk) -> str:
    return desk.look(f"cat {PATH}")


def stops_requests(desk: Desk) -> bool:
    """Says, at no step's cost, whether customers fail and a running edge keeps requests from a running gateway."""
    if desk.alerting("ServiceDown", "edge") or desk.alerting("ServiceDown", "gateway"):
        return False
    if not desk.alerting("HighErrorRate", "edge"):
        return False
    return desk.signal("edge", "requests") > desk.signal("gateway", "requests")


def edit(desk: Desk, old: str, new: str, cause: str = "") -> bool:
    desk.do(f"edit {PATH} '{old}' '{new}'", cause)
    return desk.do("restart edge")
