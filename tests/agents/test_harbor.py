"""An exported task's parts, run without Harbor or containers. `benchmarks/frameworks.py` runs Harbor itself."""

import csv
import json
import os
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.support.kiosk import KIOSK, Kiosk
from warroom import AsyncEnv, Env, HarnessError, Refused
from warroom.agents.evaluation.suites import find_suite
from warroom.agents.harbor import sidecar
from warroom.agents.harbor.export import export


def test_an_exported_solution_passes_and_the_agents_side_holds_no_secret(tmp_path, server):
    out, suite = tmp_path / "tasks", replace(find_suite("core"), tasks=("fault:cache_down",))
    [name] = export(suite, out, "warroom", limit=1)
    with pytest.raises(Refused, match="not empty"):
        list(export(suite, out, "warroom"))
    [listed] = csv.DictReader((out / "index.csv").read_text().splitlines())
    assert (listed["name"], (listed["task"], int(listed["seed"]))) == (name, suite.incidents()[0])
    task = out / name
    services = yaml.safe_load((task / "environment/docker-compose.yaml").read_text())["services"]
    settings, inside = tomllib.loads((task / "task.toml").read_text()), services["warroom"]["environment"]
    copied = [(task / each).read_text() for each in ("instruction.md", "environment/warroom-play")]
    agents_side = str([name, services["main"], copied])
    assert listed["seed"] not in agents_side and inside["WARROOM_TOKEN"] not in agents_side

    url = server("--max-sessions", "1", env=inside)
    path = os.pathsep.join(map(str, (task / "environment", Path(sys.executable).parent, os.defpath)))

    def run(line, env):
        subprocess.run(line, shell=True, check=True, cwd=tmp_path, env=env | {"PATH": path}, capture_output=True)

    inside = inside | {"PORT": url.rpartition(":")[2]}
    run(services["warroom"]["healthcheck"]["test"], inside)
    run(f"tasks/{name}/solution/solve.sh", services["main"]["environment"] | {"WARROOM_URL": url})
    run(settings["verifier"]["collect"][0]["command"], inside)
    assert json.loads((tmp_path / "result/reward.json").read_text())["reward"] == 1


def test_a_pass_needs_the_diagnosis_and_an_inconclusive_episode_has_no_reward(monkeypatch):
    async def trouble(_):
        return "the disk is full"

    def rewards(*lines):
        with Env(AsyncEnv(KIOSK, "local", {})) as env:
            env.reset()
            for line in lines:
                env.step(line)
            env.finish()
            return sidecar.rewards(env.history)

    played = [rewards(), rewards("restart printer"), rewards("restart printer", "done paper_jam")]
    assert [(each["recovered"], each["reward"]) for each in played] == [(0, 0), (1, 0), (1, 1)]
    monkeypatch.setattr(Kiosk, "host_trouble", trouble)
    with pytest.raises(HarnessError, match="inconclusive"):
        rewards()
