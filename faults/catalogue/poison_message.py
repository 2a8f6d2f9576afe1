import shlex
from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import QUEUE_KEY

_MESSAGES = (
    '{{"kind":"settle","payment":{number}}}',
    '{{"kind":"settle_v2","batch":{number}}}',
    '{{"kind":"settle","payment_id":"pay_{number}"}}',
    '{{"kind":"settle","paym{number}',
)


class PoisonMessage(Fault):
    """A message that the worker cannot handle stands at the head of the queue, with real payments behind it."""

    name = "poison_message"
    family = Family.BACKLOG
    source = (
        "incident.io's postmortem, as listed in danluu/post-mortems, https://incident.io/blog/intermittent-downtime"
    )
    hints = (
        "The queue grows although the worker is up. What does the worker say?",
        "The worker fails on the same message each time. Everything behind it is a real payment.",
        "Remove only that message, with LREM or LPOP on queue:settlements.",
    )
    targets = (S.WORKER,)
    touches = ("queue",)
    blind_fix = ("clear-queue",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.redis("RPUSH", QUEUE_KEY, rng.choice(_MESSAGES).format(number=rng.randint(10_000, 99_999)))
        return [f"key:{QUEUE_KEY}", "key:queue"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        unreadable = r"cannot handle message (\S+): (?:KeyError|ValueError|JSONDecodeError|DataError)"
        message = desk.find(unreadable, database.worker_errors(desk))
        if message is None or message != desk.look(f"redis LINDEX {QUEUE_KEY} 0"):
            return False
        return desk.do(f"redis LREM {QUEUE_KEY} 1 {shlex.quote(message)}", cause=f"key:{QUEUE_KEY}")

    def trap(self, desk: Desk) -> None:
        desk.do("clear-queue")

    def second_repair(self, desk: Desk) -> None:
        desk.do(f"redis LMOVE {QUEUE_KEY} queue:dead LEFT RIGHT")
