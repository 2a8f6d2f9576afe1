from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = 'await cache("LREM", QUEUE_KEY, 1, message)'
_AFTER = (
    'await cache("LREM", QUEUE_KEY, 1, str(message))',
    'await cache("LREM", QUEUE_KEY, 1, orjson.dumps(message.decode()))',
    'await cache("LREM", f"{QUEUE_KEY}:{service.host.instance}", 1, message)',
)
_GUILTY = r'^-.*"LREM", QUEUE_KEY, 1, message\)'


class AcksDropped(Fault):
    """A release of the worker leaves handled messages on the queue, so it does them all again at every turn."""

    name = "acks_dropped"
    family = Family.BACKLOG
    source = "The reliable queue pattern, in the Redis documentation, https://redis.io/commands/lmove/"
    hints = (
        "The queue grows. Is the worker slow, or does it handle more than arrives?",
        "It handles the same messages again and again. What was deployed?",
        "Find the worker release that changed the LREM, and revert that hunk.",
    )
    targets = (S.WORKER,)
    touches = ("queue", "release:worker", "process:worker")
    blind_fix = ("rollback worker",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        release = await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)})
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.backlog() or desk.signal("worker", "messages_handled") <= desk.replicas("worker"):
            return False
        return desk.roll_back("worker", _GUILTY)

    def trap(self, desk: Desk) -> None:
        desk.do("scale worker 4")
