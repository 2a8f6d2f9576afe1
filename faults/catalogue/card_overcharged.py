import json
from random import Random

from warroom.faults.catalogue import _books
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = '"amount_cents": usd_cents,'
_AFTER = (
    '"amount_cents": usd_cents * 10,',
    '"amount_cents": (usd_cents // 1000 + 1) * 1000,',
    '"amount_cents": usd_cents + usd_cents // 50,',
)
_GUILTY = rf"^-.*{_BEFORE}"


class CardOvercharged(Fault):
    """A release asks the provider for more than it books, so the ledger is right and the cards are not.

    Undoing that stops it, and each card still needs its difference refunded.
    """

    name = "card_overcharged"
    family = Family.TICKET
    source = "Odoo's issue of invoices charged at 100 times their amount, https://github.com/odoo/odoo/issues/22213"
    hints = (
        "If our own books follow the handbook, whose statement has the customer read?",
        "Compare the provider's charges with their payments, and find the release that changed the amount.",
        "Revert that hunk, then have the provider refund each charge's excess.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "ledger", "provider", "queue")
    par = 2
    blind_fix = ("rollback payments",)
    ticket = _books.TICKET
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return of_release(await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if _books.TICKET not in desk.ticket or not _books.overcharged(desk):
            return False
        return desk.roll_back("payments", _GUILTY) and _books.refund_overcharges(desk)

    def trap(self, desk: Desk) -> None:
        """Cancels the wrong charges whole, and so gives the goods away."""
        desk.roll_back("payments", _GUILTY)
        desk.do(f"provider POST /voids {json.dumps({'charges': list(_books.overcharged(desk))[-1:]})}")
