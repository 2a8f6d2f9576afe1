"""What the handbook says that recorded orders cost, whatever the release that took them booked.

The rows come from the audit trail, and a responder may have altered their tables, so no column is taken for granted.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from warroom.services.common.ledger import Entries
from warroom.services.db.template import FIRST_PAYMENT_CENTS, MERCHANTS
from warroom.services.payments import pricing
from warroom.services.provider.exchange import rate_ppm

Row = dict[str, Any]


class Due(NamedTuple):
    key: str
    """This tells the order from the customer's others."""
    order: Row
    payment: Row
    """This is the payment that was ordered, or refunded."""
    entries: Entries


def whole(value: Any) -> int:
    """Returns 0 for a value that is no whole number, which shows as a changed record anyway."""
    return value if isinstance(value, int) else 0


def payer(payment: Row) -> int:
    return pricing.paying_account(str(payment.get("method")), whole(payment.get("customer_id")))


def price(amount_cents: int, currency: str, merchant_id: int, at_s: int) -> tuple[int, int]:
    """Returns what an order costs in dollar cents, and how much of that is the fee."""
    usd_cents = pricing.to_usd(amount_cents, rate_ppm(currency, at_s))
    return usd_cents, pricing.fee(usd_cents, MERCHANTS[merchant_id].fee_bps if merchant_id in MERCHANTS else 0)


def refund_key(payment_id: Any, key: Any) -> str:
    return f"refund {key} of {payment_id}"


def _price_in(payment: Row, amount_cents: int) -> tuple[int, int]:
    currency, merchant_id = str(payment.get("currency")), whole(payment.get("merchant_id"))
    return price(amount_cents, currency, merchant_id, whole(payment.get("created_at")))


def of_payments(payments: Iterable[Row], amounts_sent: Mapping[str, int]) -> Iterator[Due]:
    """Yields each order once, however often it was recorded, at the amount that its customer sent."""
    seen = set()
    for payment in payments:
        key = str(payment.get("idempotency_key"))
        if (order := (whole(payment.get("customer_id")), key)) not in seen:
            seen.add(order)
            cost = _price_in(payment, amounts_sent.get(key, whole(payment.get("amount_cents"))))
            entries = pricing.payment_entries(payer(payment), whole(payment.get("merchant_id")), *cost)
            yield Due(key, payment, payment, entries)


def of_refunds(refunds: Iterable[Row], payments: Mapping[Any, Row], amounts_sent: Mapping[str, int]) -> Iterator[Due]:
    """Yields each refund once, at the amount that its customer sent, and for no more than its payment has left."""
    seen, refunded = set(), Counter[int]()
    for refund in refunds:
        payment_id, sent_key = whole(refund.get("payment_id")), str(refund.get("idempotency_key"))
        key, payment = refund_key(payment_id, sent_key), payments.get(payment_id)
        if payment and key not in seen:
            seen.add(key)
            left_cents = whole(payment.get("amount_cents")) - refunded[payment_id]
            cents = min(amounts_sent.get(sent_key, whole(refund.get("amount_cents"))), left_cents)
            refunded[payment_id] += cents
            usd_cents, _ = _price_in(payment, cents)
            entries = pricing.refund_entries(payer(payment), whole(payment.get("merchant_id")), usd_cents)
            yield Due(key, refund, payment, entries)


def debits(customer_id: int, written: list[tuple[str, Row]]) -> dict[str, int]:
    """Returns what each order takes from a customer's balance, given their rows with each one's table, oldest first."""
    payments = [row for table, row in written if table == "payments"]
    first = {"id": customer_id, "customer_id": customer_id, "amount_cents": FIRST_PAYMENT_CENTS}
    known = {whole(row.get("id")): row for row in (first, *payments)}
    refunds = of_refunds((row for table, row in written if table == "refunds"), known, {})
    places = {id(row): place for place, (_, row) in enumerate(written)}
    in_order = sorted((*of_payments(payments, {}), *refunds), key=lambda due: places[id(due.order)])
    return {due.key: -totals([due])[customer_id] for due in in_order}


def totals(dues: Iterable[Due]) -> Counter[int]:
    """Returns what each account gains."""
    gains = Counter[int]()
    for due in dues:
        for account, cents in due.entries:
            gains[account] += cents
    return gains
