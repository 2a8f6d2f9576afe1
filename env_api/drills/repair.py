"""The reference repair: the faults' runbooks, played on a second stack with the same task and seed."""

import asyncio
import contextlib
from typing import Any

from warroom.env_api.drills.records import Repair
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.faults.desk import Desk, Over
from warroom.faults.fault import Fault
from warroom.faults.reference import reference
from warroom.harness.errors import Full, HarnessError, Refused
from warroom.harness.language.console import line_of
from warroom.harness.pool import Pool
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options
from warroom.harness.waiting import until

DEADLINE_S = 300


async def play_reference(
    application: Application, pool: Pool, options: Options, faults: list[Fault], *, files_too: bool = False
) -> Repair:
    """Plays the runbooks, and returns how they did. Faults that a facilitator added are there from the first step."""
    session, loop = Session(application, pool, files_too=files_too), asyncio.get_running_loop()

    def step(action: Any) -> Observation:
        return asyncio.run_coroutine_threadsafe(session.step(action), loop).result(DEADLINE_S).observation

    async def has_room() -> bool:
        return not pool.full

    try:
        async with asyncio.timeout(DEADLINE_S):
            await until(has_room, DEADLINE_S)
            await session.reset({"task_id": options.task_id, "seed": options.seed})
            assert session.drawn
            for added in faults[len(session.drawn.faults) :]:
                await session.add_fault(f"{added.name}@{added.target}")
            told = [type(fault) for fault in faults]
            with contextlib.suppress(Over):
                await asyncio.to_thread(reference, Desk(session.episode.observation, step, application.topology), told)
            grade = await session.grade()
        lines = [(line_of(each.action), each.changed) for each in session.episode.history.steps]
        return Repair(lines=lines, score=grade.score, recovered=grade.recovered)
    except (Full, HarnessError, Refused, TimeoutError) as error:
        return Repair(problem=f"The reference repair could not be played: {str(error) or 'it took too long'}")
    finally:
        await session.close()
