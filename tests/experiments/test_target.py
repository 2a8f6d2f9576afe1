"""The bookshop as a target: repaired by an agent over OpenEnv, and broken on the standing stack."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from openenv import GenericEnvClient

from tests.support.applications import BOOKSHOP
from warroom import Refused
from warroom.agents import chaos
from warroom.harness.targets.compose.configs import settings_of, with_setting

TOKEN = "a-token-that-the-ledger-logs"


@pytest.mark.docker
@pytest.mark.timeout(600)
def test_the_bookshop_is_repaired_over_openenv_and_broken_for_chaos_toolkit(server, tmp_path):
    url = server("--target", str(BOOKSHOP), "--standing", "local", "--max-sessions", "2", env={"LEDGER_TOKEN": TOKEN})
    with GenericEnvClient(base_url=url, message_timeout_s=240).sync() as env:
        with pytest.raises(RuntimeError, match="cannot be aimed at 'reading-tips'; choose from: ledger, prices, stock"):
            env.reset(task_id="fault:stopped@reading-tips")
        seen = [env.reset(task_id="fault:wrong_address", seed=0).observation]

        def send(line):
            seen.append(env.step({"action_type": "console", "command": line}).observation)
            return seen[-1]["error"] or seen[-1]["output"]

        assert "PAGE: HighErrorRate on web" in seen[0]["briefing"]
        assert "gaierror" in send("logs web error") and "GET /dune" in send("logs reading-tips")
        assert "?token=[secret]" in send("logs ledger")
        settings = dict(line.split(" = ") for line in send("cat /etc/web.conf").splitlines() if not line.endswith("= "))
        key, wrong = next((key, value) for key, value in settings.items() if ".invalid" in value)
        assert send("restart web") == "Restarted web." and seen[-1]["alerts"]
        send(f"set web {key} {wrong.replace('.staging.invalid', '')}")
        assert seen[-1]["alerts"] == []
        send(f"done config:web/{key}")
    grade = seen[-1]["grade"]
    assert (grade["recovered"], grade["correctness"], grade["causes"]) == (True, 1, ["wrong_address"])
    assert TOKEN not in json.dumps(seen)

    with pytest.raises(Refused, match="no link from prices to reading-tips"):
        chaos.inject("reset", url, caller="prices", service="reading-tips")
    assert not chaos.inject("http_error", url, caller="web", service="prices", status="500", duration_s=5)["healthy"]
    assert chaos.is_healthy(url, within_s=60) and not chaos.undo(url)["undone"]
    toolkit = [Path(sys.executable).with_name("chaos"), "--no-version-check", "run", "--var", "service=prices"]
    env = os.environ | {"WARROOM_URL": url}
    subprocess.run([*toolkit, BOOKSHOP / "chaos-toolkit.json"], cwd=tmp_path, env=env, capture_output=True)
    journal = json.loads((tmp_path / "journal.json").read_text())
    assert journal["deviated"] and journal["rollbacks"][0]["output"]["undone"]
    assert chaos.is_healthy(url, within_s=30)


def test_a_setting_stays_text_and_cannot_reach_outside():
    service = {"networks": {"back": {}}, "links": [], "environment": {}}
    changed = with_setting(service, service, "GREETING", "${HOME}")
    assert changed["environment"] == {"GREETING": "$${HOME}"} and settings_of(changed)["GREETING"] == "${HOME}"
    assert "privileged" not in with_setting(service, service, "privileged", "true")
    for key, value in (("networks", "warroom-door"), ("mem_limit", "1m"), ("URL", "db://:[secret]@db")):
        with pytest.raises(Refused):
            with_setting(service, service, key, value)
