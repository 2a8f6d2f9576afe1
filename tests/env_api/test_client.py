import asyncio
import math

import psutil
import pytest

from warroom import Action, ActionType, Full, Refused, WarroomClient, WrongMoment


def test_the_typed_client_waits_for_a_place_and_masks_what_the_host_spoiled(server):
    url = server("--max-sessions", "1")

    async def both():
        async with WarroomClient(url) as first, WarroomClient(url) as second:
            with pytest.raises(WrongMoment, match="reset first"):
                await first.step("wait")
            with pytest.raises(Refused, match=r"^unknown task"):
                await first.reset(task_id="nope")
            assert (await first.reset(task_id="fault:cache_down", seed=0)).observation.alerts[0].severity
            with pytest.raises(Full):
                await second.reset()
            second.wait_s = 120
            waiting = asyncio.ensure_future(second.reset(task_id="easy_0", seed=0))

            repaired = await first.step(Action(action_type=ActionType.RESTART_SERVICE, service="cache"))
            assert (await first.state()).step_count == 1 and not waiting.done()
            last = await first.finish()
            assert last.done and last.metadata["truncated"] and last.observation.grade.steps == 1
            assert repaired.reward + last.reward == pytest.approx(last.observation.grade.score)

            await waiting
            for process in psutil.Process(server.process.pid).children(recursive=True):
                try:
                    if process.name() == "redis-server":
                        process.kill()
                except psutil.NoSuchProcess:
                    continue
            spoiled = await second.step("done")
            assert math.isnan(spoiled.reward) and spoiled.metadata["status"] == "inconclusive"

    asyncio.run(both())
    with WarroomClient(url).sync() as blocking:
        blocking.reset(task_id="fault:cache_down", rewards="final")
        assert blocking.finish().reward == blocking.finish().metadata["return"] > 0
