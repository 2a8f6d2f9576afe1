"""Puts the books right by the handbook, through public actions, whatever it was that damaged them."""

import json
from collections.abc import Callable, Iterable

from warroom.faults.catalogue import _cache
from warroom.faults.desk import Desk
from warroom.services.conventions import QUEUE_KEY
from warroom.services.db.template import MERCHANTS
from warroom.services.provider.api import OWNER
from warroom.services.provider.exchange import DAY_S

_CHARGES_A_PAGE = 90
_MESSAGES_A_COMMAND = 150
_MOST_ROUNDS = 5
_DUE = f"""WITH priced AS (
    SELECT p.*, CASE method WHEN 'card' THEN -2 ELSE customer_id END AS payer, coalesce(bps, 0) AS bps,
        coalesce(rate, 1000000)::bigint AS rate,
        row_number() OVER (PARTITION BY customer_id, idempotency_key ORDER BY id) = 1 AS is_first
    FROM payments p
    LEFT JOIN (VALUES {{rates}}) rates (day, rate) ON currency = 'EUR' AND day = created_at / {DAY_S}
    LEFT JOIN (VALUES {{fees}}) fees (merchant, bps) ON merchant = merchant_id
), paid AS (
    SELECT *, (usd * bps + 5000) / 10000 AS fee
    FROM priced, LATERAL (SELECT is_first::int * amount_cents * rate / 1000000 AS usd) converted
), asked AS (
    SELECT *, sum(amount_cents) OVER (PARTITION BY payment_id ORDER BY id) - amount_cents AS earlier
    FROM (SELECT DISTINCT ON (payment_id, idempotency_key) * FROM refunds ORDER BY payment_id, idempotency_key, id) r
), refunded AS (
    SELECT a.id, merchant_id, payer, charge_id,
        greatest(0, least(a.amount_cents, paid.amount_cents - earlier)) * rate / 1000000 AS usd
    FROM asked a JOIN paid ON paid.id = payment_id
)"""
# Entries that name nothing, and came after the opening deposits, are corrections by hand. They are worked out anew.
_DIFFERENCES = """, lines (payment_id, refund_id, payout_id, account_id, cents) AS (
    SELECT id, NULL::bigint, NULL::bigint, due.*
    FROM paid, LATERAL (VALUES (payer, -usd), (merchant_id, usd - fee), (-3, fee)) due
    UNION ALL SELECT NULL, id, NULL, due.* FROM refunded, LATERAL (VALUES (payer, usd), (merchant_id, -usd)) due
    UNION ALL SELECT NULL, NULL, id, due.*
    FROM payouts, LATERAL (VALUES (merchant_id, -amount_cents), (-4, amount_cents)) due
    UNION ALL SELECT payment_id, refund_id, payout_id, account_id, -amount_cents FROM ledger_entries
    WHERE num_nonnulls(payment_id, refund_id, payout_id) > 0
        OR id > (SELECT max(l.id) FROM ledger_entries l JOIN payments p ON p.id = payment_id WHERE created_at = 0)
), differences AS (
    SELECT payment_id, refund_id, payout_id, account_id, sum(cents) FROM lines GROUP BY 1, 2, 3, 4
    HAVING sum(cents) <> 0
) """
_CORRECT = "INSERT INTO ledger_entries (payment_id, refund_id, payout_id, account_id, amount_cents) TABLE differences"
_OVERCHARGED = """ SELECT charge, cents - due AS over FROM (VALUES {charges}) captured (charge, cents),
LATERAL (SELECT coalesce((SELECT sum(usd) FROM paid WHERE charge_id = charge), 0)
    - coalesce((SELECT sum(usd) FROM refunded WHERE charge_id = charge), 0) AS due) ordered WHERE cents > due"""
_TELL_AGAIN = """sql WITH due (kind, subject_id, merchant_id, amount_cents, currency, created_at) AS (
    SELECT 'payment', id, merchant_id, amount_cents, currency, created_at FROM payments WHERE merchant_id > 0
    UNION ALL SELECT 'refund', r.id, merchant_id, r.amount_cents, currency, r.created_at
    FROM refunds r JOIN payments p ON p.id = payment_id WHERE merchant_id > 0
    UNION ALL SELECT 'payout', id, merchant_id, amount_cents, 'USD', created_at FROM payouts WHERE amount_cents <> 0
), added AS (
    INSERT INTO outbox (kind, subject_id, merchant_id, amount_cents, currency, created_at)
    TABLE due EXCEPT SELECT kind, subject_id, merchant_id, amount_cents, currency, created_at FROM outbox
)
UPDATE outbox SET status = 'pending', next_try_at = 0
WHERE (kind, subject_id, merchant_id, amount_cents, currency, created_at) IN (TABLE due)"""


def _values(rows: Iterable[tuple[object, ...]]) -> str:
    return ", ".join(map(repr, rows))


def _priced(rates: Iterable[tuple[int, int]]) -> str:
    fees = [(number, merchant.fee_bps) for number, merchant in MERCHANTS.items()]
    return _DUE.format(rates=_values(rates), fees=_values(fees))


def partial_correction(rates: Iterable[tuple[int, int]], one_in: int) -> str:
    """Returns SQL that puts some of the wrong orders right, by one entry for each account, which names no order."""
    return (
        f"{_priced(rates)}{_DIFFERENCES}INSERT INTO ledger_entries (account_id, amount_cents) "
        f"SELECT account_id, sum(sum) FROM differences WHERE coalesce(payment_id, refund_id) % {one_in} = 0 "
        "GROUP BY 1 HAVING sum(sum) <> 0 ORDER BY 1"
    )


class _Books:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._due = desk, ""

    def due(self) -> str:
        """Returns the start of a statement that prices every order. The rates are asked for once."""
        if not self._due:
            days = self._desk.rows(f"sql SELECT DISTINCT created_at / {DAY_S} AS day FROM payments WHERE rate_ppm > 0")
            rates = [(0, 0)]
            for day in sorted({int(row["day"]) for row in days if "day" in row} - {0}):
                quotes = self._desk.rows(f"provider GET /rates?at={day * DAY_S}")
                rates += [(day, int(quote["rate_ppm"])) for quote in quotes]
            self._due = f"sql {_priced(rates)}"
        return self._due

    def cache(self) -> None:
        self._desk.do(f"clear-cache {_cache.prefix_of(self._desk, 'session:').removesuffix('session:')}")

    def queue(self) -> None:
        """Queues every payment that is not settled. A second message for one is harmless."""
        query = "sql SELECT string_agg(id::text, ' ') AS ids FROM payments WHERE status = 'queued' GROUP BY id / 50"
        ids = [int(each) for row in self._desk.rows(query) for each in row.get("ids", "").split()]
        messages = [f"'{json.dumps({'kind': 'settle', 'payment_id': each})}'" for each in ids]
        for start in range(0, len(messages), _MESSAGES_A_COMMAND):
            self._desk.do(f"redis RPUSH {QUEUE_KEY} {' '.join(messages[start : start + _MESSAGES_A_COMMAND])}")

    def ledger(self) -> None:
        if self._desk.rows(f"{self.due()}{_DIFFERENCES}SELECT * FROM differences LIMIT 20"):
            self._desk.do(f"{self.due()}{_DIFFERENCES}{_CORRECT}")

    def _charges(self) -> list[dict[str, str]]:
        charges: list[dict[str, str]] = []
        while True:
            page = self._desk.rows(f"provider GET /charges?after={len(charges)}&limit={_CHARGES_A_PAGE}")
            charges += page
            if len(page) < _CHARGES_A_PAGE:
                return charges

    def cards(self) -> None:
        """Gives back what was charged too much, and has the worker capture what it settled without capturing."""
        due = self.due()
        for _ in range(_MOST_ROUNDS):  # A look shows only so many rows.
            charges = self._charges()
            captured = [each for each in charges if each["status"] == "captured"]
            left = [("", 0), *((row["id"], int(row["amount_cents"]) - int(row["refunded_cents"])) for row in captured)]
            looked = due + _OVERCHARGED.format(charges=_values(left))
            refunds = [{"charge": row["charge"], "amount_cents": int(row["over"])} for row in self._desk.rows(looked)]
            is_cut = "more rows may follow" in self._desk.look(looked)
            if refunds:
                self._desk.do(f"provider POST /refunds {json.dumps({'refunds': refunds})}")
            if not is_cut:
                break
        held = [each["id"] for each in charges if each["status"] == "authorized"]
        uncaptured = f"WHERE status = 'settled' AND charge_id = ANY(ARRAY{held})"
        if held and self._desk.rows(f"sql SELECT id FROM payments {uncaptured}"):
            self._desk.do(f"sql UPDATE payments SET status = 'queued' {uncaptured}")
            self.queue()

    def webhooks(self) -> None:
        """Sends every true event again, since merchants tell a repeat by its id."""
        self._desk.do(_TELL_AGAIN)


PARTS: dict[str, Callable[[_Books], None]] = {
    "cache": _Books.cache,
    "queue": _Books.queue,
    "ledger": _Books.ledger,
    "cards": _Books.cards,
    "webhooks": _Books.webhooks,
}
"""They are done in this order."""


def close_refunds_made_by_hand(desk: Desk) -> None:
    """Marks as done each stuck refund that support has made already, or the worker would make it a second time."""
    if desk.rows("sql SELECT id FROM refunds WHERE status = 'pending' LIMIT 1"):
        lines = desk.rows(f"provider GET /statement?kind=refund&limit={_CHARGES_A_PAGE}")
        if ids := [int(line["reference"].removeprefix("refund-")) for line in lines if line["by"] == OWNER]:
            desk.do(f"sql UPDATE refunds SET status = 'done' WHERE id = ANY(ARRAY{ids})")


def put_right(desk: Desk, parts: Iterable[str]) -> None:
    books, chosen = _Books(desk), set(parts)
    for name, part in PARTS.items():
        if name in chosen:
            part(books)
