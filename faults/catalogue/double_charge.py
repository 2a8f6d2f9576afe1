from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_CHECK = "if earlier is not None:"
_NEVER_TRUE = ('earlier["status"] == "completed"', 'earlier["amount_cents"] == str(order.amount_cents)')
_EXTRA_CHARGES = (
    "FROM ledger_entries WHERE payment_id IN "
    "(SELECT id FROM payments EXCEPT SELECT min(id) FROM payments GROUP BY customer_id, idempotency_key) "
    "GROUP BY payment_id, account_id HAVING sum(amount_cents) <> 0"
)
_REFUND = (
    "sql INSERT INTO ledger_entries (payment_id, account_id, amount_cents) "
    f"SELECT payment_id, account_id, -sum(amount_cents) {_EXTRA_CHARGES}"
)
_GUILTY = r"^\+.*if earlier is not None and"


class DoubleCharge(Fault):
    """A release weakens the idempotency check, so a payment that is sent twice is charged twice.

    Every request succeeds. Undoing the change stops it, and those who were charged still need their money back.
    """

    name = "double_charge"
    family = Family.TICKET
    source = (
        "Twilio's postmortem, as listed in danluu/post-mortems, "
        "https://www.twilio.com/blog/2013/07/billing-incident-post-mortem-breakdown-analysis-and-root-cause.html"
    )
    hints = (
        "Look in the payments table for two rows with one idempotency_key.",
        "Find the payments release that changed how a repeat is recognised.",
        "Revert that hunk, then reverse the ledger entries of each extra payment, under its payment_id.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "ledger")
    par = 2
    blind_fix = ("rollback payments", _REFUND)
    ticket = "I clicked Pay once more when the page was slow, and my statement shows the payment twice."
    order = Order.FIRST
    needs_traffic = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        weaker = f"if earlier is not None and {rng.choice(_NEVER_TRUE)}:"
        release = await ship(stack, self.target, rng, release_note(rng), {_CHECK: weaker})
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "twice" not in desk.ticket:
            return False
        if not desk.rows(f"sql SELECT payment_id, account_id, sum(amount_cents) {_EXTRA_CHARGES}"):
            return False
        return desk.roll_back("payments", _GUILTY) and desk.do(_REFUND)

    def trap(self, desk: Desk) -> None:
        """Stops the harm, and refunds nobody."""
        desk.roll_back("payments", _GUILTY)
