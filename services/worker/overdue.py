"""Counts the work that should have been done by now. What came in during this minute is not late yet."""

from warroom.services.common.stores import Connection
from warroom.services.conventions import PAYOUT_PERIOD_S
from warroom.services.worker.payouts import UNPAID
from warroom.services.worker.wiring import service

LATE = "WHERE status = 'pending' AND created_at < $2"

gauges = (
    service.gauge("webhooks_overdue", "Webhooks of an earlier minute that have not been delivered"),
    service.gauge("refunds_overdue", "Refunds of an earlier minute that have not reached the provider"),
    service.gauge("payouts_overdue", "Payouts that are due, and have not reached the provider"),
)


async def count(connection: Connection, now: int) -> None:
    counts = await connection.fetchrow(
        f"SELECT (SELECT count(*) FROM outbox {LATE}), (SELECT count(*) FROM refunds {LATE}), "
        f"(SELECT count(*) FROM payouts {LATE}) + (SELECT count(*) {UNPAID})",
        now // PAYOUT_PERIOD_S,
        now,
    )
    for gauge, late in zip(gauges, counts, strict=True):
        gauge.set(late)
