"""What the faults in Redis share."""

import orjson

from warroom.faults.desk import Desk
from warroom.faults.names import job_name
from warroom.harness.targets.shop.jobs import LONGEST_PERIOD_S
from warroom.harness.targets.shop.layout import SERVICES, ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import DEFERRED_KEY, QUEUE_KEY, job_key

PATH = SERVICES[ServiceName.CACHE].config_path
_DEFER = """
UPDATE payments SET status = 'queued' WHERE id IN (
    SELECT id FROM payments WHERE idempotency_key ~ '^[0-9a-f]{16}$' ORDER BY id DESC LIMIT 3
) RETURNING id
"""
_JOB = f'''async def run(service, db, cache):
    """Payments that were held for review are settled on the hour."""
    if messages := await cache("LRANGE", "{DEFERRED_KEY}", 0, -1):
        await cache("RPUSH", "{QUEUE_KEY}", *messages)
        await cache("LTRIM", "{DEFERRED_KEY}", len(messages), -1)
'''


def complaint(desk: Desk, pattern: str) -> str | None:
    """Returns the match in the errors of auth, or else of payments. Returns None while Redis is down."""
    if desk.alerting("ServiceDown", "cache"):
        return None
    return desk.find(pattern, desk.errors("auth")) or desk.find(pattern, desk.errors("payments"))


def prefix_of(desk: Desk, kind: str) -> str:
    """Returns what the keys of a kind, such as ``session:``, begin with in this stack's namespace."""
    return desk.find(rf"(?m)^\S*{kind}", desk.look(f"redis KEYS *{kind}*")) or kind


async def defer_settlements(stack: Stack) -> None:
    """Leaves the newest payments waiting in Redis for an hourly job, so that a flush has something to lose."""
    connection = await stack.database.connect("migrator")
    try:
        rows = await connection.fetch(_DEFER)
    finally:
        await connection.close()
    for row in rows:
        await stack.redis("RPUSH", DEFERRED_KEY, orjson.dumps({"kind": "settle", "payment_id": row["id"]}))
    job = job_name(stack)
    stack.jobs.add(job, _JOB, LONGEST_PERIOD_S)
    await stack.redis("SET", job_key(job), stack.now_s // LONGEST_PERIOD_S)
