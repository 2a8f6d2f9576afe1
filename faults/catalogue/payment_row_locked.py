from random import Random

import orjson

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import QUEUE_KEY

_REOPEN = (
    "UPDATE payments SET status = 'queued' "
    "WHERE id = (SELECT max(id) FROM payments WHERE amount_cents > 0) RETURNING id"
)


class PaymentRowLocked(Fault):
    """A support tool sent a payment to be settled again, and left its row locked. The whole queue waits behind it."""

    name = "payment_row_locked"
    family = Family.BACKLOG
    source = "Explicit Locking, in the PostgreSQL manual, https://www.postgresql.org/docs/15/explicit-locking.html"
    hints = (
        "The queue grows although the worker is up. What does the worker say?",
        "The message that it fails on is a sound one. Who holds the lock on that payment?",
        "End the session that is idle in its transaction. Removing the message would strand the payment.",
    )
    targets = (S.DB,)
    touches = ("queue", "primary")
    restart_cures = True
    blind_fix = ("restart db",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        stager = await stack.database.connect("migrator")
        payment_id = await stager.fetchval(_REOPEN)
        await stager.close()
        name = database.client_name(rng, "support-console", "disputes")
        tool = await stack.database.connect("batch", name=name)
        await tool.execute(f"BEGIN; SELECT * FROM payments WHERE id = {payment_id} FOR UPDATE")
        await stack.redis("RPUSH", QUEUE_KEY, orjson.dumps({"kind": "settle", "payment_id": payment_id}))
        return [f"session:{name}", "table:payments"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "lock timeout" not in database.worker_errors(desk):
            return False
        for group in database.sessions(desk):
            # The worker gives up after a moment, so between its turns nobody waits for the row.
            unnoticed = group["state"] == "idle in transaction" and group["blocks_others"] == "False"
            if unnoticed and not group["usename"].endswith("_app"):
                return database.terminate(desk, group["application_name"])
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"redis LPOP {QUEUE_KEY}")
