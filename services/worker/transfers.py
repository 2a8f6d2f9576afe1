"""Tells the provider of the refunds and payouts that the ledger already holds.

Each is sent under a key of its own, so one that is sent again after a crash or a timeout moves no more money.
"""

from typing import Any

from warroom.services.common.provider import ProviderError
from warroom.services.common.stores import Connection
from warroom.services.worker.wiring import provider, service

TRANSFERS_A_TURN = 200

sent = service.counter("transfers_sent", "Refunds and payouts that the provider has taken")


async def send_refunds(connection: Connection, now: int) -> None:
    """A refund waits for its payment to be settled, since only a captured charge can be refunded."""
    rows = await connection.fetch(
        "SELECT r.id, usd_cents, charge_id FROM refunds r, LATERAL (SELECT charge_id FROM payments "
        "WHERE id = payment_id AND status = 'settled' LIMIT 1) p "
        f"WHERE r.status = 'pending' ORDER BY r.id LIMIT {TRANSFERS_A_TURN}"
    )
    for row in rows:
        refund = {"charge": row["charge_id"], "amount_cents": row["usd_cents"], "reference": f"refund-{row['id']}"}
        await send(connection, "refund", row["id"], {"refunds": [refund]})


async def send_payouts(connection: Connection, now: int) -> None:
    query = "SELECT id, merchant_id, amount_cents FROM payouts WHERE status = 'pending' ORDER BY id"
    for payout_id, merchant_id, amount_cents in await connection.fetch(query):
        payout = {"merchant_id": merchant_id, "amount_cents": amount_cents, "reference": f"payout-{payout_id}"}
        await send(connection, "payout", payout_id, payout)


async def send(connection: Connection, kind: str, row_id: int, form: dict[str, Any]) -> None:
    """One that the provider refuses stays pending, and holds no other up. If no answer comes, the turn ends."""
    try:
        await provider.post(f"send {kind}", f"/{kind}s", form, key=f"{kind}-{row_id}")
    except ProviderError as error:
        if error.status is None:
            raise
        service.log.error(f"cannot send {kind} {row_id}", error)
        return
    await connection.execute(f"UPDATE {kind}s SET status = 'done' WHERE id = $1", row_id)
    sent.inc()
    service.log.info(f"sent {kind} {row_id}")
