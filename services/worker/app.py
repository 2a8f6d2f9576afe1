"""Does the worker's duties, each time that the scheduler calls ``/work``."""

from fastapi import Request, Response

from warroom.services.common import locks
from warroom.services.common.stores import DATABASE_ERRORS, Connection
from warroom.services.common.web import reply
from warroom.services.worker import overdue, payouts, settlement, transfers, webhooks
from warroom.services.worker.scheduler import run_due_jobs
from warroom.services.worker.wiring import db, service

DUTIES = {
    "settle payments": settlement.drain_queue,
    "send refunds": transfers.send_refunds,
    "close the merchants' hour": payouts.close_periods,
    "send payouts": transfers.send_payouts,
    "deliver webhooks": webhooks.deliver_due,
    "count overdue work": overdue.count,
}


async def do_duties(connection: Connection) -> None:
    """Does them in order. One that fails keeps none of the others from being done."""
    now = service.host.now()
    for name, duty in DUTIES.items():
        try:
            await duty(connection, now)
        except Exception as error:
            service.log.error(f"cannot {name}", error)
            if connection.is_closed():
                return


@service.route("/work", "POST")
async def work(_: Request) -> Response:
    """One worker at a time does the duties, which keeps the messages in order."""
    try:
        async with db.connection("do duties") as connection, locks.claiming_queue(connection) as claimed:
            if claimed:
                await do_duties(connection)
    except DATABASE_ERRORS as error:
        service.log.error("cannot claim the queue", error)
    await run_due_jobs()
    return reply({})
