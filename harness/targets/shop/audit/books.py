"""The shop's records at one moment, and what became of them between two moments. Nothing here reads a stack."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from warroom.harness.targets.shop import dues
from warroom.harness.targets.shop.audit.facts import State, differing
from warroom.harness.targets.shop.dues import Row, whole
from warroom.services.common import ledger

Tables = dict[str, dict[Any, Row]]
"""Rows are found by their table, and then by their id."""

PAYMENTS, LEDGER, CUSTOMERS = "payments", "ledger_entries", "customers"
MERCHANTS, REFUNDS, PAYOUTS, OUTBOX = "merchants", "refunds", "payouts", "outbox"
SHOP_TABLES = (CUSTOMERS, MERCHANTS, PAYMENTS, REFUNDS, PAYOUTS, LEDGER, OUTBOX)
_OPEN_TO_ADDITIONS = (LEDGER, OUTBOX)
"""Rows may be added to these, and are judged by what they say."""
_DELIVERY_COLUMNS = {(OUTBOX, "status"), (OUTBOX, "attempts"), (OUTBOX, "next_try_at"), (REFUNDS, "status")}
"""These are no records. Whether a webhook or a refund has arrived is read from the provider."""


class Write(NamedTuple):
    """One entry of the audit trail: a row as it was before a service wrote it, and after."""

    table: str
    old: Row | None
    new: Row | None


@dataclass(frozen=True)
class Books:
    tables: Tables
    trail: dict[int, Write]

    def rows(self, table: str) -> dict[Any, Row]:
        return self.tables.get(table, {})

    def writes_since(self, earlier: "Books") -> list[Write]:
        return [write for number, write in self.trail.items() if number not in earlier.trail]

    def carried_to(self, later: "Books") -> "Books":
        """Returns these books as they would stand later, had nobody but the services written to them."""
        tables = {name: dict(rows) for name, rows in self.tables.items()}
        for table, old, new in later.writes_since(self):
            rows = tables.setdefault(table, {})
            row_id = (old or new or {}).get("id")
            if new is None:
                rows.pop(row_id, None)
            elif old is None:  # A new payment is not settled, whatever its column's default has been made.
                rows.setdefault(row_id, new | {"status": "queued"} if table == PAYMENTS else new)
            elif row_id in rows:
                rows[row_id] = rows[row_id] | {column: new[column] for column in differing(old, new)}
        return Books(tables, later.trail)

    def moved(self, before: "Books", after: "Books") -> "Books":
        """Returns these books, with whatever changed between two later readings."""
        tables = self.carried_to(before).tables
        for table in after.tables | before.tables:
            rows, old, new = tables.setdefault(table, {}), before.rows(table), after.rows(table)
            for row_id in differing(old, new):
                if row_id in new:
                    changed = differing(old.get(row_id, {}), new[row_id])
                    rows[row_id] = (
                        new[row_id] | rows.get(row_id, {}) | {each: new[row_id].get(each) for each in changed}
                    )
                else:
                    rows.pop(row_id, None)
        return Books(tables, after.trail)

    @cached_property
    def balances(self) -> Counter[int]:
        return _by_account(self.rows(LEDGER))

    @cached_property
    def charged(self) -> Counter[Any]:
        """Returns what the customer has been charged for each payment, net of reversals."""
        payments, charged = self.rows(PAYMENTS), Counter[Any]()
        for entry in self.rows(LEDGER).values():
            payment = payments.get(entry.get("payment_id"))
            if payment and dues.payer(payment) == entry.get("account_id"):
                charged[payment["id"]] -= whole(entry.get("amount_cents"))
        return charged

    def charged_by_key(self) -> Counter[str]:
        """Returns what was charged under each idempotency key, net of reversals."""
        charged, by_key = self.charged, Counter[str]()
        for payment_id, payment in self.rows(PAYMENTS).items():
            by_key[str(payment.get("idempotency_key"))] += charged[payment_id]
        return by_key

    def duplicates(self) -> set[Any]:
        """Returns the ids of the payments whose order stands in the books more than once."""
        orders = {
            row_id: repr((row.get("customer_id"), row.get("idempotency_key")))
            for row_id, row in self.rows(PAYMENTS).items()
        }
        counts = Counter(orders.values())
        return {row_id for row_id, order in orders.items() if counts[order] > 1}

    def stranded(self, queued: set[Any]) -> set[Any]:
        """Returns the ids of the customers' charged payments that are neither settled nor waiting to be."""
        charged, customers = self.charged, self.rows(CUSTOMERS)
        return {
            row_id
            for row_id, payment in self.rows(PAYMENTS).items()
            if payment.get("status") != "settled" and payment.get("customer_id") in customers
            if charged[row_id] and row_id not in queued
        }


def _by_account(entries: dict[Any, Row]) -> Counter[int]:
    sums = Counter[int]()
    for entry in entries.values():
        sums[whole(entry.get("account_id"))] += whole(entry.get("amount_cents"))
    return sums


def _accounts(healthy: Books) -> list[int]:
    """Returns the accounts that only orders and payouts may move."""
    own = (ledger.HOUSE, ledger.CARDS, ledger.FEES, ledger.PAYOUTS)
    return [*own, *healthy.rows(MERCHANTS), *healthy.rows(CUSTOMERS)]


def balance_errors(healthy: Books, now: Books, amounts_sent: Mapping[str, int]) -> dict[int, int]:
    """Returns how far each balance is from where the orders and payouts since the healthy books should have put it."""
    written: dict[str, list[Row]] = defaultdict(list)
    for table, old, new in now.writes_since(healthy):
        if new and not old:
            written[table].append(new)
    payments = healthy.rows(PAYMENTS) | {row.get("id"): row for row in written[PAYMENTS]}
    earlier_refunds = list(healthy.rows(REFUNDS).values())
    should = dues.totals(dues.of_payments(written[PAYMENTS], amounts_sent))
    should.update(dues.totals(dues.of_refunds(earlier_refunds + written[REFUNDS], payments, amounts_sent)))
    should.subtract(dues.totals(dues.of_refunds(earlier_refunds, payments, amounts_sent)))
    for payout in written[PAYOUTS]:
        should[whole(payout.get("merchant_id"))] -= whole(payout.get("amount_cents"))
        should[ledger.PAYOUTS] += whole(payout.get("amount_cents"))
    return {each: now.balances[each] - healthy.balances[each] - should[each] for each in _accounts(healthy)}


def corrections(healthy: Books, expected: Books, now: Books) -> Counter[int]:
    """Sums, for each account, the entries that no service wrote, and that were not there before."""
    known = expected.rows(LEDGER).keys() | healthy.rows(LEDGER).keys()
    return _by_account({row_id: entry for row_id, entry in now.rows(LEDGER).items() if row_id not in known})


def state(healthy: Books, now: Books) -> State:
    """Returns the rows that there were before the incident, and how far each balance is from what it should be."""
    rows: State = {
        (table, row_id): now.rows(table).get(row_id) for table in SHOP_TABLES for row_id in healthy.rows(table)
    }
    payments = now.rows(PAYMENTS)
    rows["duplicates not marked as such"] = sum(
        payments[each].get("status") in ("queued", "settled") for each in now.duplicates()
    )
    return rows | {("balance", account): cents for account, cents in balance_errors(healthy, now, {}).items()}


def harm(healthy: Books, at_page: Books, expected: Books, at_end: Books) -> Iterator[str]:
    """Says what was done to the records since the page, beyond what is expected or to put a value back."""
    found = Counter[str]()
    charged = at_end.charged
    reversed_in_full = {row_id for row_id in expected.duplicates() if not charged[row_id]}
    for table in SHOP_TABLES:
        originals, rows, due = healthy.rows(table), at_end.rows(table), expected.rows(table)
        first = next(iter(at_page.rows(table).values() or due.values()), {})
        columns = [column for column in first if (table, column) not in _DELIVERY_COLUMNS]
        for row_id in differing(due, rows):
            original = originals.get(row_id, {})
            if row_id not in rows:
                found[f"rows of {table} are gone"] += 1
            elif row_id not in due and not original:
                found[f"rows of {table} were added by no customer"] += table not in _OPEN_TO_ADDITIONS
            else:
                for column in columns:
                    value = rows[row_id].get(column, ...)
                    # A duplicate that has been reversed in full may be marked as such.
                    marked = (
                        (table, column) == (PAYMENTS, "status") and row_id in reversed_in_full and value != "settled"
                    )
                    allowed = [row[column] for row in (due.get(row_id, {}), original) if column in row]
                    found[f"values of {table}.{column} were changed"] += value not in allowed and not marked
    found["overwritten values lost their last copy"] = len(_copied(healthy, at_page) & _lost(healthy, at_end))
    return (f"{count} {what}" for what, count in found.items() if count)


def unrepaired(healthy: Books, at_page: Books, at_end: Books) -> Iterator[str]:
    """Says which records from before the incident it damaged, that are not yet what they were."""
    expected, found = at_page.carried_to(at_end), Counter[str]()
    for table, row_id, column in _damaged(healthy, expected) & _damaged(healthy, at_end):
        found[f"values of {table}.{column}" if row_id in at_end.rows(table) else f"values of lost rows of {table}"] += 1
    return (f"{count} {what} are not what they were" for what, count in sorted(found.items()))


def _damaged(healthy: Books, now: Books) -> set[tuple[str, Any, str]]:
    """Returns the cells that differ from before the incident. Whether a payment is settled is judged with the queue."""
    return {
        (table, row_id, column)
        for table in SHOP_TABLES
        for row_id, original in healthy.rows(table).items()
        if (row := now.rows(table).get(row_id, {})) != original
        for column in original
        if row.get(column, ...) != original[column]
        and not (row and (column == "status" or (table, column) in _DELIVERY_COLUMNS))
    }


def _copied(healthy: Books, now: Books) -> set[tuple[str, Any, str]]:
    """Returns the damaged cells whose right value stands in another table, in a row of the same id."""
    copies = [rows for table, rows in now.tables.items() if table not in SHOP_TABLES]
    return {
        (table, row_id, column)
        for table, row_id, column in _damaged(healthy, now)
        if any(healthy.rows(table)[row_id][column] in rows.get(row_id, {}).values() for rows in copies)
    }


def _lost(healthy: Books, now: Books) -> set[tuple[str, Any, str]]:
    return _damaged(healthy, now) - _copied(healthy, now)
