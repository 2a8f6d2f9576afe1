import re
from random import Random

import orjson

from warroom.faults.catalogue import _books
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.db.template import CUSTOMERS, MERCHANTS

_BEFORE = 'pricing.to_usd(amount_cents, payment["rate_ppm"])'
_AFTER = (
    "pricing.to_usd(amount_cents, pricing.PAR_PPM)",
    'amount_cents * pricing.PAR_PPM // payment["rate_ppm"]',
    'amount_cents * (payment["rate_ppm"] // pricing.PAR_PPM)',
)
_GUILTY = rf"^-.*{re.escape(_BEFORE)}"


async def _pay_and_return(stack: Stack, rng: Random) -> None:
    """Has a customer pay in euros and ask for it all back, since such a refund does not come in every tick."""
    payments, cents = stack.http(stack.instances[S.PAYMENTS][0].port), rng.randint(1000, 9999)
    headers = {"x-customer-id": str(rng.randint(1, CUSTOMERS)), "idempotency-key": f"{rng.getrandbits(64):016x}"}
    order = {"amount_cents": cents, "currency": "EUR", "merchant_id": rng.choice(list(MERCHANTS))}
    paid = orjson.loads((await payments.request("POST", "/payments", headers, orjson.dumps(order))).body)
    await payments.request("POST", f"/payments/{paid['id']}/refunds", headers, orjson.dumps({"amount_cents": cents}))


class RefundNotConverted(Fault):
    """A release does not convert a refund at its payment's rate, so those who paid in euros get too little back."""

    name = "refund_not_converted"
    family = Family.TICKET
    source = "Adyen's issue of refunds in the wrong currency, https://github.com/Adyen/adyen-magento/issues/325"
    hints = (
        "Check some recent payments and refunds against the handbook's arithmetic.",
        "Compare usd_cents of the refunds in euros with their payments' rates, and find the release that changed it.",
        "Revert that hunk, then move each shortfall from the merchant to the customer.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "ledger")
    par = 2
    blind_fix = ("rollback payments",)
    ticket = _books.TICKET
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        release = await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)})
        await _pay_and_return(stack, rng)
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if (today := _books.mispriced(desk, "refunds")) is None:
            return False
        return desk.roll_back("payments", _GUILTY) and _books.correct_ledger(desk, today)

    def trap(self, desk: Desk) -> None:
        """Stops the harm, and pays nobody the rest."""
        desk.roll_back("payments", _GUILTY)
