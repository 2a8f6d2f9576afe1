from random import Random

import orjson

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import QUEUE_KEY

_BURST_BYTES = 4_500_000
"""This is a little over the worker's budget."""


class WorkerMemoryLeak(Fault):
    """The worker keeps the messages that it has handled, and a burst of large statements filled its memory.

    The burst is over, but the worker never lets go of them, and it takes no more work until it is restarted.
    """

    name = "worker_memory_leak"
    family = Family.BACKLOG
    source = "Amazon's postmortem, as listed in danluu/post-mortems, https://aws.amazon.com/message/680342/"
    hints = (
        "The queue grows although the worker is up. What does the worker say?",
        "The worker's memory is full, and the large messages that filled it have stopped coming.",
        "Restart the worker. The queue is in Redis, so nothing is lost.",
    )
    targets = (S.WORKER,)
    touches = ("queue", "process:worker")
    restart_cures = True
    blind_fix = ("restart worker",)
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        first, count = rng.randint(10_000, 90_000), rng.randint(12, 30)
        body = "-" * (_BURST_BYTES // count)
        for number in range(first, first + count):
            message = {"kind": "statement", "statement_id": number, "body": body}
            await stack.redis("RPUSH", QUEUE_KEY, orjson.dumps(message))
        await stack.http(stack.instances[S.WORKER][0].port).request("POST", "/work")
        return of_instance(stack.instances[S.WORKER][0])

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("HighMemory", "worker"):
            return False
        full = desk.find(r"(worker-\d) .*over the memory budget", desk.errors("worker"))
        return full is not None and desk.do("restart worker", cause=f"instance:{full}")

    def trap(self, desk: Desk) -> None:
        desk.do("scale worker 3")
