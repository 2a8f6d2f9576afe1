import json
from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_PATCHES = (
    {'"amount_cents": row["usd_cents"]': '"amount_cents": row["usd_cents"] / 100'},
    {'"charge": row["charge_id"]': '"charge": row["charge_id"].removeprefix("ch_")'},
    {'{"refunds": [refund]}': "refund"},
)
_GUILTY = r"^\+.*(?:usd_cents.* / 100|charge_id.*removeprefix|, refund\)$)"


class RefundCallMalformed(Fault):
    """A release of the worker sends refunds in a form that the provider refuses, so they are booked and never paid."""

    name = "refund_call_malformed"
    family = Family.OVERDUE
    source = (
        "PacketFence's issue of dollars and cents in a call to Stripe, "
        "https://github.com/inverse-inc/packetfence/issues/5567"
    )
    hints = (
        "Read what the provider answers when the worker sends a refund.",
        "Which release of the worker changed that call?",
        "Revert the hunk that the provider objects to. The pending refunds are sent again, so make none by hand.",
    )
    targets = (S.WORKER,)
    touches = ("release:worker", "process:worker", "provider", "queue")
    blind_fix = ("rollback worker",)
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return of_release(await ship(stack, self.target, rng, release_note(rng), rng.choice(_PATCHES)))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ProviderErrors", "worker"):
            return False
        if not desk.find(r"cannot send refund \d+: .* answered (?:404|422)", desk.errors("worker")):
            return False
        return desk.roll_back("worker", _GUILTY)

    def trap(self, desk: Desk) -> None:
        """Pays a pending refund by hand, which the mended worker then pays again."""
        pending = "FROM refunds r JOIN payments p ON p.id = payment_id WHERE r.status = 'pending' LIMIT 1"
        [row] = desk.rows(f"sql SELECT charge_id, usd_cents {pending}")
        refund = {"charge": row["charge_id"], "amount_cents": int(row["usd_cents"])}
        desk.do(f"provider POST /refunds {json.dumps({'refunds': [refund]})}")
        desk.roll_back("worker", _GUILTY)
