"""A forked child and its parent each play on stacks of their own."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

FAMILY = """
import gc, multiprocessing, os, sys, warroom

def repair(env):
    env.step("restart cache")
    return env.get_grade()["recovered"]

def with_a_new_env():
    with warroom.make_env("fault:cache_down", 1, sys.argv[1]) as own:
        own.reset()
        print("multiprocessing", repair(own), flush=True)

env, dropped = (warroom.make_env("fault:cache_down", 0, sys.argv[1]) for _ in range(2))
env.reset()
child = multiprocessing.get_context("fork").Process(target=with_a_new_env)
child.start()
child.join()
if not os.fork():
    del dropped
    gc.collect()
    try:
        env.step("restart cache")
    except warroom.WrongMoment:
        env.reset()
        print("inherited", repair(env), flush=True)
    sys.exit()
print("statuses", child.exitcode, os.wait()[1])
print("parent", repair(env))
"""
ORPHAN = """
import os, sys, warroom
env = warroom.make_env("fault:cache_down", 0)
env.reset()
print(env.session.episode.target.stack.runtime.root, flush=True)
if os.fork():
    os.wait()
else:
    env.reset()
    print(os.getpid(), flush=True)
    sys.stdin.readline()
    env.step("restart cache")
    print(env.get_grade()["recovered"])
"""


def test_children_play_and_exit_while_their_parents_episode_goes_on(runtime):
    done = subprocess.run([sys.executable, "-c", FAMILY, runtime], capture_output=True, text=True, timeout=280)
    assert done.stdout.splitlines() == ["multiprocessing True", "inherited True", "statuses 0 0", "parent True"], done
    assert "Traceback" not in done.stderr


def test_a_killed_parents_stack_is_cleared_away_and_its_childs_is_not():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ORPHAN], **pipes) as parent:
        folder, child = Path(parent.stdout.readline().strip()), psutil.Process(int(parent.stdout.readline()))
        os.kill(parent.pid, signal.SIGKILL)
        deadline = time.monotonic() + 60
        while folder.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        assert not folder.exists() and child.is_running()
        assert parent.communicate("\n", 120)[0] == "True\n"
