"""Runs the scheduled jobs."""

import runpy

import orjson

from warroom.services.common.host import Watched
from warroom.services.conventions import JOBS_FILE, job_key
from warroom.services.worker.wiring import cache, db, service

schedule = Watched(service.host.root / JOBS_FILE, orjson.loads)


async def run_due_jobs() -> None:
    """A job runs once in each of its periods, on whichever worker claims that period."""
    for job in schedule():
        period = str(service.host.now() // job["every_s"]).encode()
        if job["paused"] or await cache("SET", job_key(job["name"]), period, "GET") == period:
            continue
        try:
            await runpy.run_path(str(service.host.root / f"opt/jobs/{job['name']}.py"))["run"](service, db, cache)
            service.log.info(f"job {job['name']} finished")
        except Exception as error:
            service.log.error(f"job {job['name']} failed", error)
