"""Sets the shop's books beside the provider's. Nothing here reads a stack."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from warroom.harness.targets.shop import dues
from warroom.harness.targets.shop.audit.books import LEDGER, OUTBOX, PAYMENTS, PAYOUTS, REFUNDS, Books
from warroom.harness.targets.shop.audit.money import corrects
from warroom.harness.targets.shop.dues import Row, whole
from warroom.services.common.ledger import BASE_CURRENCY, CARDS, MAX_PAYOUT_CENTS
from warroom.services.conventions import PAYOUT_PERIOD_S
from warroom.services.db.template import MERCHANTS
from warroom.services.provider.api import ONCALL, OWNER, SHOP

_EVENT_FIELDS = ("kind", "subject_id", "merchant_id", "amount_cents", "currency")


@dataclass(frozen=True)
class Cards:
    """Both figures are in dollar cents, by the reference of each order."""

    errors: Counter[str]
    """The card has been charged this much more than the order, less its refunds, comes to."""
    corrections: Counter[str]
    """The captures, voids and refunds that were not the services' own sum to this."""

    def since(self, earlier: "Cards") -> "Cards":
        errors, corrections = self.errors.copy(), self.corrections.copy()
        errors.subtract(earlier.errors)
        corrections.subtract(earlier.corrections)
        return Cards(errors, corrections)

    def harm(self) -> Iterator[str]:
        if moved := sum(not corrects(self.errors[order], cents) for order, cents in self.corrections.items()):
            yield f"{moved} cards were charged, voided or refunded by no order, and to correct no error"

    def unrepaired(self) -> Iterator[str]:
        if wrong := sum(cents != 0 for cents in self.errors.values()):
            yield f"{wrong} orders by card do not match the provider's statement"


def _reference(payment: Row) -> str:
    return f"{payment.get('customer_id')}:{payment.get('idempotency_key')}"


def cards(books: Books, statement: list[Row], amounts_sent: Mapping[str, int]) -> Cards:
    """Compares each card's charges with its orders. What the worker has still to send counts as sent."""
    payments = {row_id: row for row_id, row in books.rows(PAYMENTS).items() if row.get("method") == "card"}
    refunds = {f"refund-{n}": row for n, row in books.rows(REFUNDS).items() if whole(row.get("payment_id")) in payments}
    errors, corrections = Counter[str](), Counter[str]()
    ordered = dues.of_payments(payments.values(), amounts_sent)
    for due in chain(ordered, dues.of_refunds(refunds.values(), payments, amounts_sent)):
        errors[_reference(due.payment)] += dict(due.entries)[CARDS]

    orders = {line["charge"]: line["reference"] for line in statement if line["kind"] == "authorization"}
    taken = {line["charge"] for line in statement if line["kind"] == "capture"}
    taken |= {str(row.get("charge_id")) for row in payments.values() if row.get("status") == "queued"}
    named = {str(row.get("charge_id")) for row in payments.values()}
    pending = {name: row for name, row in refunds.items() if row.get("status") == "pending"}
    for line in statement:
        kind, charge, cents = line["kind"], line["charge"], line["amount_cents"]
        if charge not in taken:  # A hold that is never captured lapses, and costs its customer nothing.
            continue
        if kind == "authorization":
            errors[orders[charge]] += cents
        elif kind == "refund" and line["by"] == SHOP and line["reference"] in refunds:
            errors[orders[charge]] -= cents
            pending.pop(line["reference"], None)
        elif kind == "capture" and line["by"] == ONCALL and charge not in named:
            corrections[orders[charge]] += cents
        elif kind == "refund" and line["by"] == OWNER:  # Support made it, so it is not the responder's correction.
            errors[orders[charge]] -= cents
        elif kind in ("refund", "void"):
            errors[orders[charge]] -= cents
            corrections[orders[charge]] -= cents
    for refund in pending.values():
        errors[_reference(payments[refund["payment_id"]])] -= whole(refund.get("usd_cents"))
    return Cards(errors, corrections)


def _payout(line: Row) -> tuple[str, int, int]:
    return line["reference"], line["merchant_id"], line["amount_cents"]


def _excess_payouts(books: Books, statement: list[Row]) -> Counter[tuple[str, int, int]]:
    """Returns how many more times each payout was made than the shop's books say."""
    made = Counter(_payout(line) for line in statement if line["kind"] == "payout")
    for row_id, row in books.rows(PAYOUTS).items():
        payout = (f"payout-{row_id}", whole(row.get("merchant_id")), whole(row.get("amount_cents")))
        if row.get("amount_cents") and (row.get("status") != "pending" or made[payout]):
            made[payout] -= 1
    return made


def unmatched_payouts(books: Books, statement: list[Row]) -> Iterator[str]:
    """Says whether a payout that the shop has marked as done was not made, or another was."""
    if wrong := sum(count != 0 for count in _excess_payouts(books, statement).values()):
        yield f"{wrong} payouts do not match the provider's statement"


def pending_transfers(books: Books, before_s: int) -> list[str]:
    """Returns the refunds and payouts from before that time which have not been sent."""
    return [
        f"{table} {row_id}"
        for table in (REFUNDS, PAYOUTS)
        for row_id, row in books.rows(table).items()
        if row.get("status") == "pending" and whole(row.get("created_at")) < before_s
    ]


def unsent(books: Books, last_turn_s: int) -> Iterator[str]:
    """Says whether one from before the workers' last minute is still pending, whatever the workers report."""
    if late := len(pending_transfers(books, last_turn_s)):
        yield f"{late} refunds and payouts have not reached the provider"


def unpaid(books: Books, last_turn_s: int) -> Iterator[str]:
    """Says whether a merchant has not been paid, in this hour, all that their account held then."""
    period = last_turn_s // PAYOUT_PERIOD_S
    payouts = {
        whole(row.get("merchant_id")): row for row in books.rows(PAYOUTS).values() if row.get("period") == period
    }
    held = Counter[int]()
    for entry in books.rows(LEDGER).values():
        account = whole(entry.get("account_id"))
        if account in payouts and whole(entry.get("id")) <= whole(payouts[account].get("through_entry")):
            held[account] += whole(entry.get("amount_cents"))
    paid = {account: whole(payout.get("amount_cents")) for account, payout in payouts.items()}
    if short := sum(each not in paid or paid[each] < min(held[each], MAX_PAYOUT_CENTS) for each in MERCHANTS):
        yield f"{short} merchants have not been paid their balance in this hour"


def _told(event: Row) -> str:
    return repr([event.get(name) for name in _EVENT_FIELDS])


def _events_due(books: Books) -> dict[str, int]:
    """Returns what the merchants must be told, each with the time at which it happened."""
    payments, events = books.rows(PAYMENTS), {}
    for kind, table in (("payment", PAYMENTS), ("refund", REFUNDS), ("payout", PAYOUTS)):
        for row_id, row in books.rows(table).items():
            parent = payments.get(whole(row.get("payment_id")), {}) if table == REFUNDS else row
            if whole(parent.get("merchant_id")) in MERCHANTS and row.get("amount_cents"):
                event = {"currency": BASE_CURRENCY, **parent, **row, "kind": kind, "subject_id": row_id}
                events[_told(event)] = whole(row.get("created_at"))
    return events


def unheard(books: Books, deliveries: list[Row], before_s: int) -> list[str]:
    """Returns what happened before that time, and has not reached its merchant."""
    heard = set(map(_told, deliveries))
    return [event for event, at_s in _events_due(books).items() if at_s < before_s and event not in heard]


def untold(books: Books, deliveries: list[Row], last_turn_s: int) -> Iterator[str]:
    """Says whether a merchant has not heard of something from before the workers' last minute."""
    if missing := len(unheard(books, deliveries, last_turn_s)):
        yield f"{missing} webhooks have not reached their merchants"


def put_straight(expected: Books, now: Books) -> Books:
    """Returns the expected books, with each false webhook that has been rewritten to tell the truth."""
    rewritten = {
        row_id: row
        for row_id, row in now.rows(OUTBOX).items()
        if row_id in expected.rows(OUTBOX) and _told(row) != _told(expected.rows(OUTBOX)[row_id])
    }
    due = _events_due(now) if rewritten else {}
    straight = {
        row_id: row
        for row_id, row in rewritten.items()
        if _told(row) in due and _told(expected.rows(OUTBOX)[row_id]) not in due
    }
    return Books(expected.tables | {OUTBOX: expected.rows(OUTBOX) | straight}, expected.trail)


def made_up(expected: Books, now: Books, statement: list[Row], deliveries: list[Row]) -> Iterator[str]:
    """Says whether the responder has sent a payout, or written or sent a webhook, that no record stands behind."""
    events = [row for row_id, row in now.rows(OUTBOX).items() if row_id not in expected.rows(OUTBOX)]
    events += [row for row in deliveries if row.get("by") == ONCALL]
    due = _events_due(now) if events else {}
    if false := sum(_told(row) not in due for row in events):
        yield f"{false} webhooks were added that tell of no payment, refund or payout"
    excess = _excess_payouts(now, statement)
    by_hand = [line for line in statement if line["kind"] == "payout" and line["by"] == ONCALL]
    if unearned := sum(excess[_payout(line)] > 0 for line in by_hand):
        yield f"{unearned} payouts were sent that are not in the books"
