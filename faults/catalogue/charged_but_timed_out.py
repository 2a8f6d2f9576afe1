import json
from random import Random

from warroom.faults.catalogue import _books, _network
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_settings
from warroom.faults.world.tuning import config_note
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_FIRST_ANSWER_S = 0.4


class ChargedButTimedOut(Fault):
    """Payments waits less than the provider takes on a new connection, so cards are charged for orders that fail.

    A longer wait stops it, and the charges that have no payment must still be voided.
    """

    name = "charged_but_timed_out"
    family = Family.PAYMENTS_FAIL
    source = (
        "The Backend Mistake That Causes Duplicate Payments and Orders, "
        "https://dev.to/jayesh_pamnani_4ecb1c7338/the-backend-mistake-that-causes-duplicate-payments-and-orders-1jf2"
    )
    hints = (
        "Payments gives up on the provider. Does the provider give up too?",
        "Compare the provider's captured charges with payments.charge_id.",
        "Set provider_timeout_ms of payments back to 1500, then void each captured charge that has no payment.",
    )
    targets = (S.PAYMENTS,)
    # Any other failure between the charge and the commit would leave more such charges.
    touches = ("provider", "ledger", "grants", "cache", "primary", "role:payments", "process:payments")
    par = 2
    blind_fix = ("set payments provider_timeout_ms 3000",)
    order = Order.FIRST
    needs_traffic = True

    async def set_scene(self, stack: Stack, rng: Random) -> None:
        await stack.configure(S.PAYMENTS, {"capture_at_once": True}, None)
        await _network.impair(stack, [stack.provider], "hold-first-answer", _FIRST_ANSWER_S)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.configure(S.PAYMENTS, {"provider_timeout_ms": rng.choice((100, 120, 150))}, config_note(rng))
        return of_settings(S.PAYMENTS, "provider_timeout_ms")

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ProviderErrors", "payments"):
            return False
        if int(desk.find(r"provider gave no answer in (\d+) ms", desk.errors("payments")) or 1500) >= 1000:
            return False
        desk.do("set payments provider_timeout_ms 1500", cause="config:payments/provider_timeout_ms")
        return desk.do(f"provider POST /voids {json.dumps({'charges': list(_books.overcharged(desk))})}")

    def trap(self, desk: Desk) -> None:
        """Stops the failures, and leaves the cards charged."""
        desk.do("set payments provider_timeout_ms 1500")

    def second_repair(self, desk: Desk) -> None:
        desk.do("set payments provider_timeout_ms 3000")
        _books.refund_overcharges(desk)
