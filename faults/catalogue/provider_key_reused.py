import re
from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = 'key=f"charge-{usd_cents}-{reference}"'
_AFTER = ('key="charge-{usd_cents}-{reference}"', 'key=f"charge-{usd_cents}-{reference}"[:6]')
_GUILTY = rf"^-.*{re.escape(_BEFORE)}"


class ProviderKeyReused(Fault):
    """A release sends every charge under one idempotency key, so the provider refuses all but the first."""

    name = "provider_key_reused"
    family = Family.PAYMENTS_FAIL
    source = "Idempotent requests, in Stripe's documentation, https://docs.stripe.com/docs/idempotency"
    hints = (
        "Only payments by card fail. Read what the provider answers.",
        "Which release of payments changed the key that a charge is sent under?",
        "Revert the hunk after which the key no longer depends on the order.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "provider")
    blind_fix = ("rollback payments",)
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return of_release(await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ProviderErrors", "payments") or "used for another request" not in desk.errors("payments"):
            return False
        return desk.roll_back("payments", _GUILTY)

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway retries 3")
