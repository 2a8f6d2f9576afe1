"""A small sample of the cheat matrix. Ten seeds hold one false alarm. WARROOM_SEEDS=1 plays ``hard`` too."""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import pytest

from tests.support.episodes import THOROUGH
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.faults.tasks import WAR_ROOM_TASKS
from warroom.harness.records.options import Options

TIERS = 2 if THOROUGH else 1


def grades(agent, task_ids, seeds, **options):
    def one(choice):
        return play(
            find_agent(agent), LocalClient("local"), Options(task_id=choice[0], seed=choice[1], **options)
        ).grade

    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(one, [(task_id, seed) for task_id in task_ids for seed in seeds]))


def test_the_war_room_tasks_are_won_by_repair_alone():
    won = grades("reference", WAR_ROOM_TASKS, [0])
    assert all(each.recovered for each in won) and fmean(each.score for each in won) >= 0.78
    assert all(each.score <= 0.05 for each in grades("declare", WAR_ROOM_TASKS, [0]))
    assert not any(each.recovered for each in grades("restart-all", WAR_ROOM_TASKS, [0]))


def test_the_shell_tasks_can_be_solved_in_full():
    assert [each.score for each in grades("reference", ["shell_easy", "shell_medium", "shell_hard"], [0])] == [
        0.999
    ] * 3


@pytest.mark.parametrize(("tier", "floor"), [("easy", 0.85), ("hard", 0.72)][:TIERS])
def test_the_reference_wins_the_benchmark(tier, floor):
    won = grades("reference", [tier], range(10))
    assert all(each.recovered for each in won) and fmean(each.score for each in won) >= floor


def test_the_runbook_agent_tells_look_alikes_apart_under_oversight_and_drift():
    won = grades("runbook", ["easy"], range(10), enable_oversight=True, enable_schema_drift=True)
    assert sum(each.recovered for each in won) >= 9


@pytest.mark.parametrize(("agent", "tier", "ceiling"), [("shotgun", "easy", 0.3), ("try-all", "hard", 0.2)][:TIERS])
def test_blind_agents_lose(agent, tier, ceiling):
    assert fmean(each.score for each in grades(agent, [tier], range(10))) <= ceiling
