"""``warroom chaos`` tells the bookshop's three defects from its one sound fallback."""

import json
import os
from xml.etree import ElementTree

import pytest
import yaml

from tests.support.applications import BOOKSHOP, PYTHON, SERVER, chaos, write_compose

pytestmark = pytest.mark.docker
TOKEN = "a-token-that-the-ledger-logs"
EXPECTED = {
    "refuse-web-stock": ("failed", "stuck", ["stuck"]),
    "blackhole-web-prices": ("hung", "recovered", ["hung"]),
    "blackhole-web-reading-tips": ("degraded", "recovered", []),
    "kill-reading-tips": ("tolerated", "recovered", []),
    "slow-prices": ("failed", "recovered", ["deviated"]),
    "lost_reply-web-ledger": ("failed", "recovered", ["wrote_twice"]),
}


def test_the_defects_are_found_and_only_new_ones_fail(tmp_path):
    on_link = {"caller": "web", "service": "prices", "duration_s": 1.5}
    faults = [{"fault": "http_error", "first": 1, **on_link}, {"fault": "delay", "delay_ms": 400, "at_s": 1, **on_link}]
    hypothesis = {"success_rate": 1, "p95_ms": 300, "recovery_s": 5}
    (file := tmp_path / "slow-prices.yaml").write_text(yaml.safe_dump({"faults": faults, "hypothesis": hypothesis}))
    known = {"id": "blackhole-web-prices", "fault": "blackhole", "service": "prices", "landed": True}
    baseline = {"format": 1, "experiments": [known | {"during": "hung", "after": "recovered"}]}
    (tmp_path / "baseline.json").write_text(json.dumps(baseline))
    chosen = [f"--experiment={file if name == file.stem else name}" for name in EXPECTED]
    arguments = (BOOKSHOP / "compose.yaml", *chosen, "--baseline", "baseline.json", "--out", "report")
    done = chaos(tmp_path, *arguments, env=os.environ | {"LEDGER_TOKEN": TOKEN})

    assert done.returncode == 1 and "With a finding: 4. New: 3. Inconclusive: 0." in done.stdout, done.stderr
    written = {path.name: path.read_text() for path in (tmp_path / "report").iterdir()}
    findings = json.loads(written["findings.json"])
    by_id = {each["id"]: each for each in findings["experiments"]}
    assert {name: (each["during"], each["after"], each["findings"]) for name, each in by_id.items()} == EXPECTED
    assert [(link["callee"], link["port"], link["protocol"]) for link in findings["links"]] == [
        ("ledger", 8000, "http"),
        ("prices", 8000, "http"),
        ("reading-tips", 8000, "http"),
        ("stock", 7000, "tcp"),
    ]
    assert by_id["slow-prices"]["evidence"].startswith("the proxy applied it once; ")
    assert [each.split()[1] for each in by_id["slow-prices"]["deviations"]] == ["success", "95th"]
    cases = ElementTree.fromstring(written["junit.xml"]).iter("testcase")
    marks = [[mark.tag for mark in case] for case in cases]
    assert marks == [["failure"], ["skipped"], [], [], ["failure"], ["failure"]]
    page = written["report.html"]
    assert "was booked twice" in page and "--experiment refuse-web-stock" in page and "?token=[secret]" in page
    assert TOKEN not in "".join((*written.values(), done.stdout, done.stderr))


def test_an_exploration_needs_only_a_request(tmp_path):
    write_compose(tmp_path, services={"web": SERVER})
    (tmp_path / "warroom.yaml").write_text("window_s: 0.5")
    done = chaos(tmp_path, "--get", "web:8000/", "--out", "report")
    assert done.returncode == 0, done.stderr
    experiments = json.loads((tmp_path / "report/findings.json").read_text())["experiments"]
    assert [each["fault"] for each in experiments] == ["kill", "restart", "pause", "cpu", "memory"]
    assert [each["during"] for each in experiments[:3]] == ["failed", "failed", "degraded"]
    assert all(each["landed"] and each["after"] == "recovered" for each in experiments)


GIVES_UP_FOR_GOOD = """
import pathlib, urllib.request, serving
def handle(path, body):
    if (mark := pathlib.Path("/data/gave-up")).exists():
        return 500, {}
    try:
        return urllib.request.urlopen("http://api:8000/").status, {}
    except OSError as error:
        if "refused" not in str(error):  # The API may still be starting.
            mark.touch()
        raise
serving.serve(handle)
"""


def test_damage_that_outlasts_a_restart_does_not_reach_the_next_experiment(tmp_path):
    web = PYTHON | {"command": ["python", "-c", GIVES_UP_FOR_GOOD], "working_dir": "/app"}
    web |= {"volumes": [f"{BOOKSHOP / 'app'}:/app:ro", "data:/data"]}
    write_compose(tmp_path, services={"web": web, "api": SERVER}, volumes={"data": {}})
    (tmp_path / "warroom.yaml").write_text("{window_s: 0.2, recovery_s: 0.5, journeys: {page: ['web:8000/']}}")
    done = chaos(tmp_path, "--experiment", "reset-web-api", "--experiment", "memory-api", "--out", "report")
    experiments = json.loads((tmp_path / "report/findings.json").read_text())["experiments"]
    assert [each["after"] for each in experiments] == ["stuck", "recovered"], done.stderr
