"""Defects that lasted for a while and were ended in haste by someone, who left the books wrong."""

from warroom.faults.generated.defect import Defect
from warroom.faults.generated.state import policy
from warroom.harness.targets.shop.layout import ServiceName as S

_REFUNDS_DONE = "UPDATE refunds SET status = 'done' WHERE status = 'pending'"
_SETTLED = "UPDATE payments SET status = 'settled' WHERE status = 'queued'"
_DELIVERED = "UPDATE outbox SET status = 'delivered', attempts = 1 WHERE status = 'pending'"
_PURGED = "DELETE FROM outbox WHERE status = 'pending'"
_Spell = tuple[str, str, str]
"""These are the SQL that began the trouble, the SQL that ended it, and its place."""


def _revoked(right: str, table: str, service: S = S.WORKER) -> _Spell:
    return (
        f"REVOKE {right} ON {table} FROM {service}_app",
        f"GRANT {right} ON {table} TO {service}_app",
        f"role:{service}_app",
    )


def _hidden(table: str, condition: str) -> _Spell:
    return policy(S.WORKER, table, "rollout", condition), f"DROP POLICY rollout ON {table}", "policy:rollout"


def _refused(table: str, condition: str) -> _Spell:
    alter = f"ALTER TABLE {table}"
    return (
        f"{alter} ADD CONSTRAINT rollout CHECK ({condition}) NOT VALID",
        f"{alter} DROP CONSTRAINT rollout",
        "constraint:rollout",
    )


_ENDED = (
    ("marked_done_by_hand", "refunds", _revoked("SELECT", "refunds"), _REFUNDS_DONE),
    ("marked_done_by_hand", "refunds", _hidden("refunds", "usd_cents = amount_cents"), _REFUNDS_DONE),
    ("marked_done_by_hand", "refunds", _hidden("refunds", "id % 2 = 0"), _REFUNDS_DONE),
    ("marked_done_by_hand", "payments", _revoked("SELECT", "payments"), _SETTLED),
    ("marked_done_by_hand", "payments", _hidden("payments", "amount_cents >= 100"), _SETTLED),
    ("marked_done_by_hand", "outbox", _hidden("outbox", "kind <> 'refund' OR currency = 'USD'"), _DELIVERED),
    ("marked_done_by_hand", "outbox", _hidden("outbox", "amount_cents BETWEEN 100 AND 99999"), _DELIVERED),
    ("purged_by_hand", "outbox", _hidden("outbox", "kind <> 'refund'"), _PURGED),
    ("charged_and_failed", "payments", _refused("payments", "currency = 'USD' OR method = 'balance'"), ""),
    ("charged_and_failed", "outbox", _revoked("INSERT", "outbox", S.PAYMENTS), ""),
    ("charged_and_failed", "ledger_entries", _refused("ledger_entries", "abs(amount_cents) >= 10"), ""),
)


def defects() -> list[Defect]:
    return [
        Defect(
            mechanism=mechanism,
            service=S.DB if by_hand else S.PAYMENTS,
            module=table,
            sql=began,
            settings={} if by_hand else {"capture_at_once": True},
            ended_by=f"{by_hand}; {ended}".lstrip("; "),
            places=(f"table:{table}", place, *(() if by_hand else ("config:payments/capture_at_once",))),
        )
        for mechanism, table, (began, ended, place), by_hand in _ENDED
    ]
