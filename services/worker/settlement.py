"""Takes messages off the queue, and settles the payments that they name."""

from collections import deque

import orjson

from warroom.services.common import locks
from warroom.services.common.stores import DATABASE_ERRORS, Connection
from warroom.services.conventions import QUEUE_KEY
from warroom.services.worker.wiring import cache, config, db, service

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
    update = "UPDATE payments SET status = 'settled' WHERE id = $1 AND status = 'queued'"
    if await connection.execute(update, payment_id) == "UPDATE 0":
        if await locks.is_in_flight(connection, payment_id):
            return False
        await connection.execute(update, payment_id)  # It may have committed since the first try.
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


async def drain_queue() -> None:
    """One worker at a time takes a batch, which keeps the messages in order."""
    if held_bytes() > MEMORY_BUDGET_BYTES:
        service.log.warning(f"not taking messages: {held_bytes() // 1024} KB held is over the memory budget")
        return
    try:
        async with db.connection("settle payments") as connection, locks.claiming_queue(connection) as claimed:
            if claimed:
                await handle_batch(connection)
    except DATABASE_ERRORS as error:
        service.log.error("cannot claim the queue", error)
