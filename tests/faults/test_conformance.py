"""Every fault and named task under the one suite.

Every fault's runbook is played, and the other checks are made on a sample. WARROOM_SEEDS=5 makes every check on five
seeds, and plays all faults on Docker.
"""

import os

import pytest

from warroom.agents.conformance.suite import CHECKS, check
from warroom.faults.registry import built_in
from warroom.faults.tasks import WAR_ROOM_TASKS, tasks

THOROUGH = "WARROOM_SEEDS" in os.environ
SEEDS = [10**9 + n for n in range(int(os.environ.get("WARROOM_SEEDS", 1)))]
"""Long enough that a scan can tell whether the seed is given away."""
QUICK_CHECKS = ("runbook", "trap", "recurrence", "second-repair")
RELEASE_FAULTS = [name for name, fault in built_in().items() if any("release:" in each for each in fault.touches)]
OTHER_TASKS = [name for name, task in tasks().items() if name not in WAR_ROOM_TASKS and not task.draw]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", built_in())
def test_a_fault_conforms(name, seed):
    turn = 0 if THOROUGH else list(built_in()).index(name) % 9
    only = {0: tuple(CHECKS), 4: QUICK_CHECKS}.get(turn, ("runbook",))
    assert check(f"drawn:{name}", seed, only=only) == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", RELEASE_FAULTS if THOROUGH else RELEASE_FAULTS[::4])
def test_a_fault_of_a_release_is_rolled_back_outside_the_benchmark(name, seed):
    assert check(f"fault:{name}", seed, only=tuple(CHECKS) if THOROUGH else ("runbook",)) == []


@pytest.mark.docker
@pytest.mark.parametrize("name", built_in() if THOROUGH else list(built_in())[::24])
def test_a_fault_conforms_on_docker(name):
    assert check(f"drawn:{name}", SEEDS[0], "docker", tuple(CHECKS) if THOROUGH else ("runbook",)) == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task_id", WAR_ROOM_TASKS)
def test_a_war_room_task_conforms(task_id, seed):
    assert check(task_id, seed, only=tuple(CHECKS) if THOROUGH else ("runbook", "trap")) == []


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("task_id", OTHER_TASKS)
def test_another_named_task_is_solved_within_its_steps(task_id, seed):
    assert check(task_id, seed, only=("runbook",)) == []
