"""What a training loop needs: awaiting, the true return of a rollout that is cut off, masking, and forks."""

import asyncio
import math
import re

import pytest

from tests.support.episodes import stack_of
from tests.support.kiosk import KIOSK, Kiosk
from warroom import AsyncEnv, Diverged, Env, WrongMoment, make_async_env, make_env
from warroom.env_api.library import run, shared_pool


def kiosk(**options):
    return Env(AsyncEnv(KIOSK, "local", options))


@pytest.mark.parametrize("rewards", ["score", "final"])
@pytest.mark.parametrize(("last", "truncated"), [("done paper_jam", False), ("wait", True), (None, True)])
def test_the_rewards_add_up_to_the_score_however_the_episode_ends(rewards, last, truncated):
    with kiosk(rewards=rewards) as env:
        env.reset()
        _, first, done, info = env.step("restart printer")
        assert (info["status"], info["truncated"], first) == ("running", False, 0.25 if rewards == "score" else 0)
        total = first
        while not done:
            observation, reward, done, info = env.step(last) if last else env.finish()
            total += reward
        assert observation.grade.recovered and (info["status"], info["truncated"]) == ("graded", truncated)
        assert total == pytest.approx(observation.grade.score) == info["return"]
        assert env.finish()[1] == 0 and env.finish()[3]["return"] == info["return"]


@pytest.mark.parametrize("end", [Env.finish, lambda env: env.step("done")], ids=["finish", "step"])
def test_an_inconclusive_episode_cannot_pass_for_a_zero(end, monkeypatch):
    async def trouble(_):
        return "the disk is full"

    with kiosk(rewards="final") as env:
        env.reset()
        monkeypatch.setattr(Kiosk, "host_trouble", trouble)
        _, reward, done, info = end(env)
    assert math.isnan(reward) and done and (info["status"], info["return"]) == ("inconclusive", None)


def test_a_step_whose_caller_is_cancelled_still_counts():
    async def impatient():
        async with make_async_env("fault:cache_down", 0) as env:
            await env.reset()
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(env.step("restart cache"), 0.01)
            return await env.get_grade(), env.history

    grade, history = asyncio.run(impatient())
    assert grade["recovered"] and [step.changed for step in history.steps] == [True]


def test_a_fork_repeats_wrong_actions_and_filed_causes_and_then_goes_its_own_way():
    with kiosk() as env:
        env.reset()
        for action in ("no such command", {"action_type": "restart_service"}, "restart printer"):
            env.step(action)
        with env.fork() as fork:
            assert fork.state.step_count == 3 and fork.state.episode_id != env.state.episode_id
            assert [step.action for step in fork.history.steps] == [step.action for step in env.history.steps]
            assert fork.step("done paper_jam")[3]["return"] > env.step("done")[3]["return"]
        with pytest.raises(WrongMoment, match="has ended"):
            env.fork()


def test_a_fork_is_refused_if_the_replay_differs():
    with kiosk() as env:
        env.reset()
        env.step("wait")
        env.session.episode.target.down.clear()  # No step did this, so no replay can.
        env.step("restart till")
        with pytest.raises(Diverged, match="at step 2, in: what customers got"):
            env.fork()
        assert shared_pool("local", KIOSK).in_use == 1 and not env.step("wait")[2]


def test_a_pid_of_postgres_means_the_same_session_in_a_fork():
    look = "sql SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'"
    with make_env("fault:migration_behind_reader", 0) as env:
        env.reset()
        pid = re.search(r"\d+", env.step(look)[0].output)[0]
        repair = f"sql SELECT pg_terminate_backend({pid})"
        with env.fork() as child, child.fork() as grandchild:
            assert int(pid) not in run(stack_of(grandchild).database.ask("SELECT array_agg(pid) FROM pg_stat_activity"))
            grandchild.step(repair)
            named_after_the_fork = grandchild.get_grade()
        env.step(repair)
        with env.fork() as fork:
            named_before_the_fork = fork.get_grade()
        assert named_before_the_fork == named_after_the_fork == env.get_grade() and env.get_grade()["recovered"]
