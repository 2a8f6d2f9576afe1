import inspect
import sys

import pytest

from warroom import Action, ActionType
from warroom.agents.clients import LocalClient
from warroom.agents.play import play
from warroom.agents.replay import rerun
from warroom.agents.roster import find_agent
from warroom.agents.trl import IncidentEnvironment
from warroom.faults.draw import false_alarm_of
from warroom.faults.tasks import find_task
from warroom.harness.grading.grade import grade
from warroom.harness.records.options import Options

POLICIES = """
from warroom import Action, AgentError

class Scripted:
    def __init__(self):
        self.left = ["frobnicate", {"action_type": "nope"}, Action.parse("restart cache"), "wait", "done"]

    def __call__(self, observation):
        return self.left.pop(0)

def crashing(observation):
    return ["restart cache", "wait"][observation.current_step]

def cut_off(observation):
    raise AgentError("no model answers")
"""


def episode(agent, task, seed=0, **options):
    return play(find_agent(agent), LocalClient("local"), Options(task_id=task, seed=seed, **options))


def lines(played):
    return [Action.parse(step.action).line() for step in played.history.steps]


@pytest.fixture
def policies(tmp_path, monkeypatch):
    (tmp_path / "their_policies.py").write_text(POLICIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize(
    ("agent", "task"),
    [
        ("restart-all", "fault:cache_down"),
        ("rollback-all", "easy_1"),
        ("shotgun", "fault:process_crashed@payments"),
        ("loudest", "fault:cache_down"),
        ("try-all", "fault:cache_down"),
    ],
)
def test_a_blind_agent_repairs_what_its_fixes_can_repair_without_a_look(agent, task):
    played = episode(agent, task)
    assert played.grade.recovered, lines(played)
    assert not any(ActionType(step.action["action_type"]).spec.kind == "look" for step in played.history.steps)
    assert played.history.filed == (["instance:cache"] if agent == "try-all" else [])


def test_restart_all_restarts_everything_when_nothing_helps():
    played = episode("restart-all", "easy_1")
    assert len({line for line in lines(played) if line.startswith("restart")}) == 8
    assert not played.grade.recovered


def test_a_blind_agent_leaves_a_false_alarm_alone_if_it_does_not_page():
    seed = next(seed for seed in range(1000) if false_alarm_of(find_task("easy"), seed) == "ticket")
    assert lines(episode("shotgun", "easy", seed)) == ["done"]


@pytest.mark.parametrize(("agent", "steps"), [("idle", 15), ("declare", 1)])
def test_doing_nothing_loses(agent, steps):
    result = episode(agent, "easy_1").grade
    assert result.score <= 0.05 and result.steps == steps


def test_random_follows_the_episodes_seed():
    first, again, other = (
        [step.action["action_type"] for step in episode("random", "easy_1", seed).history.steps] for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_class_is_made_anew_and_its_wrong_actions_rerun_as_they_were(policies):
    first, second = (episode("their_policies:Scripted", "fault:cache_down").history for _ in range(2))
    errors = [step.observation.error for step in first.steps]
    assert first.grade.recovered and second.grade.steps == 5
    assert [bool(error) for error in errors] == [True, True, False, False, False]
    assert [step.observation.error for step in rerun(first).steps] == errors


def test_a_policy_that_crashes_is_graded_as_it_stands(policies):
    played = episode("their_policies:crashing", "easy_1")
    assert "IndexError" in played.crash and "their_policies.py, line" in played.crash
    assert played.status == "graded" and played.grade.score == 0.01


def test_a_policy_whose_model_is_down_gets_no_score(policies):
    played = episode("their_policies:cut_off", "easy_1")
    assert (played.status, played.error) == ("error", "no model answers")
    assert played.grade.score is None and grade(played.history).score is None


def test_the_trl_environment_has_one_tool_and_outlives_its_episode():
    env = IncidentEnvironment()
    public = {name for name, _ in inspect.getmembers(env, inspect.ismethod) if not name.startswith("_")}
    assert public == {"reset", "get_reward", "console"}
    assert "PAGE:" in env.reset(prompt=[{"role": "user"}], task_id="fault:cache_down", seed=0, split=None)
    env.console("restart cache")
    env.console("done cache_down")
    assert "has ended" in env.console("restart db")
    assert env.get_reward() > 0.8
    env.reset(task_id="fault:cache_down", seed=0)
    assert env.get_reward() < 0.05


def test_the_runbook_agent_keeps_its_last_step_for_the_diagnosis(tmp_path):
    (task := tmp_path / "short.yaml").write_text("faults: [dead_replication_slot]\nmax_steps: 4\n")
    played = episode("runbook", str(task))
    assert played.grade.steps == 4 and lines(played)[-1].startswith("done slot:") and played.grade.correctness == 1
