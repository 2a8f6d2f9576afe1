"""The provider's books. No method waits, so each is atomic however many requests overlap."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from warroom.services.common.web import Rejected
from warroom.services.provider.forms import NewCharge, NewPayout, Refund

CARD_LIMIT_CENTS = 300_000


@dataclass(slots=True)
class Charge:
    id: str
    reference: str
    amount_cents: int
    status: Literal["authorized", "captured", "voided"] = "authorized"
    refunded_cents: int = 0


@dataclass(frozen=True, slots=True)
class Line:
    """One line of the statement, which is only ever added to."""

    line: int
    at: int
    kind: str
    charge: str
    reference: str
    amount_cents: int
    by: str
    merchant_id: int | None = None


class Books:
    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self.charges: dict[str, Charge] = {}
        self.statement: list[Line] = []

    def _write(
        self, kind: str, charge: str, reference: str, cents: int, by: str, merchant_id: int | None = None
    ) -> Line:
        line = Line(len(self.statement) + 1, self._now(), kind, charge, reference, cents, by, merchant_id)
        self.statement.append(line)
        return line

    def find(self, charge_id: str) -> Charge:
        if charge_id not in self.charges:
            raise Rejected(404, f"there is no charge {charge_id[:40]!r}")
        return self.charges[charge_id]

    def authorize(self, form: NewCharge, by: str) -> Charge:
        if form.amount_cents > CARD_LIMIT_CENTS:
            raise Rejected(402, "the card was declined")
        charge = Charge(f"ch_{len(self.charges) + 1}", form.reference, form.amount_cents)
        self.charges[charge.id] = charge
        self._write("authorization", charge.id, charge.reference, charge.amount_cents, by)
        return self.capture(charge.id, by) if form.capture else charge

    def capture(self, charge_id: str, by: str) -> Charge:
        """Takes the money that a charge holds. To capture it again changes nothing."""
        charge = self.find(charge_id)
        if charge.status == "voided":
            raise Rejected(409, f"{charge.id} has been voided")
        if charge.status == "authorized":
            charge.status = "captured"
            self._write("capture", charge.id, charge.reference, charge.amount_cents, by)
        return charge

    def void(self, charge_ids: list[str], by: str) -> list[Line]:
        """Cancels all the charges, or none."""
        charges = [self.find(each) for each in dict.fromkeys(charge_ids)]
        for charge in charges:
            if charge.status == "voided":
                raise Rejected(409, f"{charge.id} has been voided already")
            if charge.refunded_cents:
                raise Rejected(409, f"{charge.id} has been refunded in part or whole, so it cannot be voided")
        for charge in charges:
            charge.status = "voided"
        return [self._write("void", each.id, each.reference, each.amount_cents, by) for each in charges]

    def refund(self, refunds: list[Refund], by: str) -> list[Line]:
        """Makes all the refunds, or none."""
        asked = Counter[str]()
        for refund in refunds:
            asked[refund.charge] += refund.amount_cents
        for charge_id, cents in asked.items():
            charge = self.find(charge_id)
            if charge.status != "captured":
                raise Rejected(409, f"{charge.id} is {charge.status}, and only a captured charge can be refunded")
            if cents > (left_cents := charge.amount_cents - charge.refunded_cents):
                raise Rejected(409, f"{charge.id} has {left_cents} cents left to refund")
        for charge_id, cents in asked.items():
            self.charges[charge_id].refunded_cents += cents
        return [self._write("refund", each.charge, each.reference, each.amount_cents, by) for each in refunds]

    def pay_out(self, form: NewPayout, by: str) -> Line:
        return self._write("payout", "", form.reference, form.amount_cents, by, form.merchant_id)
