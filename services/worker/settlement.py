"""Takes messages off the queue, and settles the payments that they name."""

from collections import deque

import orjson

from warroom.services.common import locks
from warroom.services.common.provider import ProviderError
from warroom.services.common.stores import Connection
from warroom.services.conventions import QUEUE_KEY
from warroom.services.worker.wiring import cache, config, provider, service

RECENT_MESSAGES = 500
MAX_PREVIEW_BYTES = 200
MEMORY_BUDGET_BYTES = 4 * 2**20

handled = service.counter("messages_handled", "Messages taken off the queue")
recent: deque[bytes] = deque(maxlen=RECENT_MESSAGES)
"""The last messages handled, to skip one that is delivered twice."""


def held_bytes() -> int:
    return sum(map(len, recent))


service.gauge("heap_used_percent", "Share of the memory budget that messages hold").set_function(
    lambda: 100 * held_bytes() / MEMORY_BUDGET_BYTES
)


async def settle(connection: Connection, payment_id: int) -> bool:
    """Returns False if it is too early to tell: a job is queued just before its payment commits."""
    query = "SELECT status, charge_id FROM payments WHERE id = $1"
    payment = await connection.fetchrow(query, payment_id)
    if payment is None:
        if await locks.is_in_flight(connection, payment_id):
            return False
        payment = await connection.fetchrow(query, payment_id)  # It may have committed since the first try.
    if payment is None or payment["status"] != "queued":
        return True
    if payment["charge_id"] is None or await capture(payment["charge_id"]):
        await connection.execute(
            "UPDATE payments SET status = 'settled' WHERE id = $1 AND status = 'queued'", payment_id
        )
    return True


async def capture(charge_id: str) -> bool:
    """Returns False for a charge that can never be captured, which must not hold the queue up."""
    try:
        await provider.post("capture card", f"/charges/{charge_id}/capture")
    except ProviderError as error:
        if error.status != 409:
            raise
        service.log.error(f"cannot capture {charge_id}, so its payment stays unsettled", error)
        return False
    return True


async def handle(connection: Connection, message: bytes) -> bool:
    """Returns whether the message is done with."""
    job = orjson.loads(message)
    if job["kind"] == "settle":
        return await settle(connection, job["payment_id"])
    if job["kind"] != "statement":
        raise ValueError(f"unknown kind of message {job['kind']!r}")
    if message not in recent:
        service.log.info(f"rendered statement {job['statement_id']} of {len(job['body'])} bytes")
    return True


async def handle_batch(connection: Connection) -> None:
    """Messages are handled in order, and leave the queue only once they are done."""
    for message in await cache("LRANGE", QUEUE_KEY, 0, config().batch_size - 1):
        try:
            if not await handle(connection, message):
                return
        except Exception as error:
            service.log.error(f"cannot handle message {message[:MAX_PREVIEW_BYTES].decode(errors='replace')}", error)
            return
        recent.append(message)
        # By value: if the list has changed meanwhile, its head is a message that nobody has handled.
        await cache("LREM", QUEUE_KEY, 1, message)
        handled.inc()


async def drain_queue(connection: Connection, now: int) -> None:
    if held_bytes() > MEMORY_BUDGET_BYTES:
        service.log.warning(f"not taking messages: {held_bytes() // 1024} KB held is over the memory budget")
        return
    await handle_batch(connection)
