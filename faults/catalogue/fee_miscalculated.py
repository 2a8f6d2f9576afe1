import re
from random import Random

from warroom.faults.catalogue import _books
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = "(usd_cents * fee_bps + 5_000) // 10_000"
_AFTER = (
    "(usd_cents * fee_bps + 500) // 1_000",
    "usd_cents * -(-fee_bps // 100) // 100 + 1",
    "(usd_cents * fee_bps + 5_000) // 10_000 + 30",
)
_GUILTY = rf"^-.*{re.escape(_BEFORE)}"


class FeeMiscalculated(Fault):
    """A release works the merchants' fee out too high. Undoing that stops it, and they are still owed the excess."""

    name = "fee_miscalculated"
    family = Family.TICKET
    source = (
        "DefiLlama's issue of basis points divided by 100, https://github.com/DefiLlama/dimension-adapters/issues/8215"
    )
    hints = (
        "Check some recent payments against the handbook's arithmetic.",
        "Compare fee_cents with each merchant's fee_bps, and find the release that changed the fee.",
        "Revert that hunk, then move each excess from account -3 to its merchant.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "ledger")
    par = 2
    blind_fix = ("rollback payments",)
    ticket = _books.TICKET
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return of_release(await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if (today := _books.mispriced(desk, "fees")) is None:
            return False
        return desk.roll_back("payments", _GUILTY) and _books.correct_ledger(desk, today)

    def trap(self, desk: Desk) -> None:
        """Stops the harm, and keeps the merchants' money."""
        desk.roll_back("payments", _GUILTY)
