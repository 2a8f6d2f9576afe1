"""What the faults that book or charge wrong amounts share: one complaint, the looks, and the handbook's corrections."""

import json

from warroom.faults.desk import Desk
from warroom.services.provider.exchange import DAY_S

TICKET = "The amounts on my statement are not what I expected."
_MISPRICED = """sql SELECT count(*) FILTER (WHERE currency = 'EUR' AND rate_ppm <> {rate_ppm}) AS rates,
count(*) FILTER (WHERE fee_cents <> (p.amount_cents::bigint * rate_ppm / 1000000 * fee_bps + 5000) / 10000) AS fees,
count(*) FILTER (WHERE usd_cents <> r.amount_cents::bigint * rate_ppm / 1000000) AS refunds
FROM payments p JOIN merchants m ON m.id = merchant_id LEFT JOIN refunds r ON r.payment_id = p.id
WHERE p.created_at >= {day_s}"""
_CORRECTION = """sql WITH paid AS (
    SELECT p.id, merchant_id, CASE method WHEN 'card' THEN -2 ELSE customer_id END AS payer, rate, usd,
        (usd * coalesce(fee_bps, 0) + 5000) / 10000 AS fee
    FROM payments p LEFT JOIN merchants m ON m.id = merchant_id,
        LATERAL (SELECT CASE currency WHEN 'EUR' THEN {rate_ppm} ELSE 1000000 END::bigint AS rate) today,
        LATERAL (SELECT amount_cents * rate / 1000000 AS usd) converted
    WHERE created_at >= {day_s}
), refunded AS (
    SELECT r.id, merchant_id, payer, amount_cents * rate / 1000000 AS usd
    FROM refunds r JOIN paid ON paid.id = payment_id
), differences (payment_id, refund_id, account_id, cents) AS (
    SELECT id, NULL::bigint, due.* FROM paid, LATERAL (VALUES (payer, -usd), (merchant_id, usd - fee), (-3, fee)) due
    UNION ALL SELECT NULL, id, due.* FROM refunded, LATERAL (VALUES (payer, usd), (merchant_id, -usd)) due
    UNION ALL SELECT payment_id, refund_id, account_id, -amount_cents FROM ledger_entries
    WHERE payment_id IN (SELECT id FROM paid) OR refund_id IN (SELECT id FROM refunded)
)
INSERT INTO ledger_entries (payment_id, refund_id, account_id, amount_cents)
SELECT payment_id, refund_id, account_id, sum(cents) FROM differences GROUP BY 1, 2, 3 HAVING sum(cents) <> 0"""
_OVERCHARGED = """sql SELECT charge, cents - due AS over FROM (VALUES {charges}) captured (charge, cents),
LATERAL (SELECT coalesce(max(amount_cents::bigint * rate_ppm / 1000000), 0) AS due FROM payments
WHERE charge_id = charge) ordered WHERE cents > due"""


def _today(desk: Desk) -> dict[str, int]:
    """Returns the provider's rate for euros, and when its day began."""
    [quote] = desk.rows("provider GET /rates")
    return {"rate_ppm": int(quote["rate_ppm"]), "day_s": int(quote["valid_until"]) - DAY_S}


def mispriced(desk: Desk, what: str) -> dict[str, int] | None:
    """Returns the day's terms if a customer complains and some of its "rates", "fees" or "refunds" are wrong."""
    if TICKET not in desk.ticket:
        return None
    today = _today(desk)
    return today if any(row.get(what, "0") != "0" for row in desk.rows(_MISPRICED.format(**today))) else None


def correct_ledger(desk: Desk, today: dict[str, int]) -> bool:
    """Adds the entries that bring the day's payments and their refunds to what the handbook says."""
    return desk.do(_CORRECTION.format(**today))


def overcharged(desk: Desk) -> dict[str, int]:
    """Returns each recent charge that has been captured for more than its order, with how much more."""
    captured = desk.rows("provider GET /charges?status=captured&limit=50")
    charges = ", ".join(f"('{row['id']}', {row['amount_cents']})" for row in captured)
    rows = desk.rows(_OVERCHARGED.format(charges=charges)) if charges else []
    return {row["charge"]: int(row["over"]) for row in rows if "over" in row}


def refund_overcharges(desk: Desk) -> bool:
    refunds = [{"charge": charge, "amount_cents": cents} for charge, cents in overcharged(desk).items()]
    return desk.do(f"provider POST /refunds {json.dumps({'refunds': refunds})}")
