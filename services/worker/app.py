"""Does the worker's duties, each time that the scheduler calls ``/work``."""

from fastapi import Request, Response

from warroom.services.common.web import reply
from warroom.services.worker.scheduler import run_due_jobs
from warroom.services.worker.settlement import drain_queue
from warroom.services.worker.wiring import service


@service.route("/work", "POST")
async def work(_: Request) -> Response:
    await drain_queue()
    await run_due_jobs()
    return reply({})
