"""Delivers the outbox to the merchants, at least once. They tell a repeat by its id."""

from typing import Any

from warroom.services.common.provider import ProviderError
from warroom.services.common.stores import Connection
from warroom.services.worker.wiring import config, provider, service

FIRST_PAUSE_S = 60
LONGEST_PAUSE_S = 240
EVENT_FIELDS = ("id", "kind", "subject_id", "merchant_id", "amount_cents", "currency")

delivered = service.counter("webhooks_delivered", "Webhooks that a merchant has taken")


async def deliver_due(connection: Connection, now: int) -> None:
    rows = await connection.fetch(
        f"SELECT {', '.join(EVENT_FIELDS)}, attempts FROM outbox "
        "WHERE status = 'pending' AND next_try_at <= $1 ORDER BY id LIMIT $2",
        now,
        config().webhook_batch_size,
    )
    for row in rows:
        try:
            event = {name: row[name] for name in EVENT_FIELDS}
            await provider.post("deliver webhook", "/webhooks", event, signed_with=config().webhook_secret)
        except ProviderError as error:
            await put_off(connection, row, now)
            if error.status is None:  # The others would each wait as long.
                raise
            service.log.error(f"cannot deliver webhook {row['id']} to merchant {row['merchant_id']}", error)
        else:
            await connection.execute(
                "UPDATE outbox SET status = 'delivered', attempts = attempts + 1 WHERE id = $1", row["id"]
            )
            delivered.inc()


async def put_off(connection: Connection, row: Any, now: int) -> None:
    """Doubles the pause with each failure. A webhook is never given up."""
    pause_s = min(FIRST_PAUSE_S * 2 ** min(row["attempts"], 10), LONGEST_PAUSE_S)
    await connection.execute(
        "UPDATE outbox SET attempts = attempts + 1, next_try_at = $2 WHERE id = $1", row["id"], now + pause_s
    )
