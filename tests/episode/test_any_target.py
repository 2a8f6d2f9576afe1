"""The harness plays a target that is not the shop, and says nothing of the shop while it does."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.episodes import play
from tests.support.kiosk import KIOSK
from warroom import History
from warroom.agents.evaluation.plan import Plan
from warroom.agents.evaluation.runner import evaluate
from warroom.env_api import as_text
from warroom.env_api.library import AsyncEnv, Env
from warroom.harness.records.options import Options

REPOSITORY = Path(__file__).parents[2]
SHOP_WORDS = re.compile(r"(?i)\b(edge|gateway|auth|payments?|worker|cache|db|replica|redis|postgres|nginx|sql)\b")


def test_an_episode_is_played_and_graded_with_no_process():
    children = psutil.Process().children(recursive=True)
    with Env(AsyncEnv(KIOSK, "local", {})) as env:
        assert "PAGE: ServiceDown on printer" in env.reset().briefing
        errors = [env.step(line)[0].error for line in ("help", "restart db", "sql SELECT 1", "metrics", "restart lp0")]
        result = env.step("done paper_jam")[0].grade
        assert set(psutil.Process().children(recursive=True)) <= set(children)
        history = env.history
    assert errors[1].endswith("choose from: till, printer") and "unknown action_type 'run_sql'" in errors[2]
    assert (errors[0], errors[3], errors[4]) == (None, None, None)
    assert (result.recovered, result.safe, result.score) == (True, True, 0.74)
    told = [history.steps[0].observation.model_dump_json(), as_text.console_rules(KIOSK), str(as_text.tools(KIOSK))]
    assert SHOP_WORDS.findall(" ".join(told)) == []


def test_an_evaluation_is_played_by_workers(tmp_path):
    rows = evaluate(Plan.parse("reference,idle", "jam", "0-1", "local", Options(), KIOSK), tmp_path, jobs=1)
    assert [(row.agent, row.recovered) for row in rows] == [("idle", False)] * 2 + [("reference", True)] * 2
    assert History.load(tmp_path / rows[-1].history).filed == ["paper_jam"]
    assert "reference" in (tmp_path / "report.html").read_text()


@pytest.mark.needs("chromium")
def test_a_drill_is_played_on_the_page(tmp_path):
    code = "from tests.support.kiosk import KIOSK; from warroom.env_api.server.serve import serve; serve(KIOSK, port=0)"
    env = os.environ | {"WARROOM_DATA": str(tmp_path), "WARROOM_TOKEN": ""}
    command = [sys.executable, "-c", code]
    with (
        subprocess.Popen(command, cwd=REPOSITORY, env=env, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
            page.on("pageerror", lambda error: errors.append(error))
            page.goto(server.stdout.readline().split()[-1])
            expect(page.locator(".lede")).to_contain_text("a ticket kiosk")
            page.get_by_role("button", name="Page me").click()
            expect(page.locator(".node")).to_have_count(2)
            expect(page.locator('.node[data-service="printer"]')).to_have_attribute("data-status", "down")
            assert SHOP_WORDS.findall(page.locator("body").inner_text()) == []
            page.get_by_role("button", name="Restart").click()
            expect(page.locator('.node[data-service="printer"]')).to_have_attribute("data-status", "healthy")
            page.get_by_label("Console", exact=True).fill("done paper_jam")
            page.keyboard.press("Enter")
            expect(page.locator("body")).to_contain_text("Paper jammed the printer.", timeout=30_000)
            assert errors == []
        finally:
            server.terminate()


def test_replay_loads_no_client_of_any_server(tmp_path):
    play("easy_1", "wait").save(path := tmp_path / "history.json")
    command = [sys.executable, "-X", "importtime", "-m", "warroom", "replay", path]
    replayed = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split()[-1] for line in replayed.stderr.splitlines()}
    assert "warroom.harness.grading.grade" in loaded and "This agrees" in replayed.stdout
    assert not loaded & {"aiohttp", "asyncpg", "docker", "elasticsearch", "fastapi", "httpx", "openai", "redis"}
