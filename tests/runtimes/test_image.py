"""The root Dockerfile, as OpenEnv's own validator builds and runs it: a stranger's uid, on a read-only root."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.mark.docker
@pytest.mark.timeout(900)
def test_openenv_validates_the_running_image(tmp_path):
    # A copy, since the validator fails if anything in the folder changes while it runs.
    unwanted = shutil.ignore_patterns(".git", ".venv", ".*_cache", ".hypothesis", "__pycache__", "runs")
    folder = shutil.copytree(REPOSITORY, tmp_path / "warroom", ignore=unwanted)
    command = [Path(sys.executable).with_name("openenv"), "validate", folder, "--level", "runtime", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    statuses = {each["check_id"]: each["status"] for each in json.loads(done.stdout)["results"]}
    passed = {name for name, status in statuses.items() if status == "pass"}
    assert {"runtime.reward_well_formed", "runtime.observation_schema", "runtime.state_contract"} <= passed, statuses
