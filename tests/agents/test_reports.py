"""Repeats, models, transcripts, prices, suites, and reports from several folders."""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support.kiosk import KIOSK
from tests.support.model_server import completion, model_server, response
from warroom import History, Refused
from warroom.agents import play
from warroom.agents.clients import LocalClient
from warroom.agents.evaluation import citable, merging, report, suites, summary
from warroom.agents.evaluation.plan import Plan
from warroom.agents.evaluation.prices import parse_prices
from warroom.agents.evaluation.results import Row, open_results, read_rows
from warroom.agents.evaluation.runner import evaluate
from warroom.agents.models.settings import Settings
from warroom.agents.roster import find_agent
from warroom.agents.training import dataset
from warroom.agents.training.seeds import is_held_out
from warroom.cli import app
from warroom.harness.records.options import Options

OLD_FOLDER = Path(__file__).parents[1] / "stored/format-1/evaluation"


@pytest.fixture
def model(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)
    with model_server("key") as server:
        monkeypatch.setenv("API_BASE_URL", server.url)
        monkeypatch.setenv("LLM_API_KEY", "key")
        yield server


def row(seed=0, repeat=0, solved=True, **more):
    fields = {"agent": "a", "task": "easy", "tier": "easy", "status": "graded", "score": 0.9 if solved else 0.1}
    return Row(**fields | more, seed=seed, repeat=repeat, recovered=solved, safe=True)


def saved(folder, settings, *rows):
    with open_results(folder, settings) as store:
        store.keep_all_but([])
        for each in rows:
            store.add(each)
    return folder


def test_two_models_with_repeats_leave_their_words_tokens_and_cost(model, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    usage = {"prompt_tokens": 100, "completion_tokens": 7}
    usage |= {"prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 5}}
    repair = completion("Stuck.\nrestart printer", reasoning_content="<script>Paper?") | {"usage": usage}
    model.replies = [repair, "done paper_jam", repair, "done", repair, "done paper_jam", "done"]
    plan = Plan.parse("llm-console=Big:8b,llm-console=small", "jam", "0", "local", Options(), KIOSK)
    prices = parse_prices(["Big:8b=2,10,0.5"], plan.agents)
    rows = evaluate(replace(plan, repeats=2), tmp_path, jobs=1, prices=prices)

    assert [request["model"] for request in model.requests] == ["Big:8b"] * 2 + ["small"] * 2 + ["Big:8b"] * 2 + [
        "small"
    ]
    assert [(each.repeat, each.solved, each.diagnosed) for each in rows] == [
        *((0, True, True), (1, True, True)),
        *((0, True, False), (1, False, False)),
    ]
    assert sorted(read_rows(tmp_path / "results.csv"), key=lambda each: each.key) == rows
    assert dataset._files(tmp_path) == sorted(tmp_path / each.history for each in rows)
    first, second = History.load(tmp_path / rows[0].history).transcript
    assert (first.text, first.reasoning, second.after_step) == ("Stuck.\nrestart printer", "<script>Paper?", 1)
    page = (tmp_path / "episodes" / Path(rows[0].history).with_suffix(".html").name).read_text()
    assert page.index("&lt;script&gt;Paper?") < page.index("Restarted printer.") and "<script" not in page
    assert (tmp_path / "report.html").read_text().count('href="./episodes/') == 4
    big, small = json.loads((tmp_path / "summary.json").read_text())["agents"].values()
    assert (big["cached_tokens"], big["reasoning_tokens"], small["cost"]) == (120, 10, None)
    assert big["cost"] == pytest.approx((280 * 2 + 120 * 0.5 + 28 * 10) / 1e6)
    assert [(each["any_solved"]["value"], each["all_solved"]["value"]) for each in small["passes"]] == [
        (0.5, 0.5),
        (1, 0),
    ]


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_transcript_keeps_what_could_not_be_played_and_nothing_encrypted(model, monkeypatch, api):
    monkeypatch.setenv("LLM_API", api)
    calls = [("restart_service", "{broken")]
    if api == "chat":
        details = [{"type": "reasoning.encrypted", "data": "sealed"}, {"type": "reasoning.text", "text": "Hm."}]
        model.replies = [completion("Half a th", "length"), completion(calls, reasoning_details=details), 400]
    else:
        model.replies = [response("Half a th", status="incomplete"), response(calls), 400]
        model.replies[1]["output"][0]["summary"] = [{"type": "summary_text", "text": "Hm."}]
    played = play.play(find_agent("llm=m"), LocalClient("local", KIOSK), Options())
    assert played.status == "error" and [dict(reply) for reply in played.history.transcript] == [
        {"after_step": 0, "text": "Half a th", "reasoning": "", "calls": []},
        {"after_step": 1, "text": "", "reasoning": "Hm.", "calls": ["restart_service {broken"]},
    ]


def test_pass_at_k_counts_graded_tries_and_repeats_narrow_no_interval():
    rows = [row(0, repeat, solved=repeat < 2) for repeat in range(4)] + [row(1, 0), row(1, 1, solved=False)]
    rows.append(row(1, 2, solved=False, status="inconclusive", score=None))
    found = [(each.k, each.incidents, each.any_solved.value, each.all_solved.value) for each in summary.passes(rows)]
    assert found == [(1, 2, 0.5, 0.5), (2, 2, pytest.approx((5 / 6 + 1) / 2), pytest.approx(1 / 12)), (4, 1, 1, 0)]
    [once], [thrice] = (
        summary.groups([row(seed, each, seed < 3) for seed in range(8) for each in range(count)], lambda _: [""])
        for count in (1, 3)
    )
    assert f"{once.score:.6f} {once.recovered:.6f}" == f"{thrice.score:.6f} {thrice.recovered:.6f}"


@pytest.mark.parametrize("text", ["a=1", "a=1,-2", "a=nan,1", "=1,2", "b=1,2", "a=1,2,3,4"])
def test_a_wrong_price_is_refused(text):
    with pytest.raises(Refused, match="--price"):
        parse_prices([text], ["a"])


def test_a_later_run_can_price_the_folders_earlier_models(tmp_path):
    saved(tmp_path, {}, row(agent="idle"), row(agent="llm=earlier", prompt_tokens=10**6))
    line = ["eval", "--agents", "idle", "--tasks", "easy", "--seeds", "0", "--price", "earlier=2,8", "--out"]
    assert CliRunner().invoke(app, [*line, str(tmp_path)]).exit_code == 0
    assert json.loads((tmp_path / "summary.json").read_text())["agents"]["llm=earlier"]["cost"] == 2


def test_a_suite_is_held_out_and_frozen(tmp_path, monkeypatch):
    plan = Plan.of_suite("idle", "Core", "local", Options())
    assert (len(list(plan.episodes())), plan.settings()["suite"]) == (150, "core-1")
    assert all(is_held_out(seed, []) for seed in plan.seeds)
    for more in (["--seeds", "0"], ["--tasks", "easy"], ["--split", "test"], ["--oversight"]):
        refusal = CliRunner().invoke(app, ["eval", "--suite", "core", "--out", str(tmp_path), *more]).exception
        assert isinstance(refusal, Refused) and "suite" in str(refusal)

    rows = [row(seed, task=task) for _, task, seed, _ in plan.episodes()]
    rows += [row(0, solved=False), *(each.model_copy(update={"agent": "b"}) for each in rows[1:])]
    citable.write(saved(tmp_path, {}), rows, plan.settings(), {})
    agents = json.loads((tmp_path / "summary.json").read_text())["agents"]
    assert [(agents[name]["graded"], agents[name]["complete"]) for name in "ab"] == [(150, True), (149, False)]

    assert [", suite core-1" in report.render(some, plan.settings()) for some in (rows[:150], rows)] == [True, False]

    monkeypatch.setattr(suites, "CATALOGUE_VERSION", 3)
    with pytest.raises(Refused, match="catalogue version 2, not 3"):
        suites.find_suite("core")


def test_a_report_joins_folders_and_pairs_only_what_can_be_compared(tmp_path):
    settings = {"catalogue_version": 2, "runtime": "local"}
    one, two = saved(tmp_path / "1", settings, row(0)), saved(tmp_path / "2", settings, row(1), row(0, agent="b"))
    rows, _ = merging.merge([one, two, one], tmp_path)
    assert [each.agent for each in rows] == ["a", "a", "b"] and len(list(summary.comparisons(rows))) == 1
    again, warmer = saved(tmp_path / "3", settings, row(0)), saved(tmp_path / "4", {"agent a": {"t": 1}}, row(5))
    assert [each.agent for each in merging.merge([one, again, warmer], tmp_path)[0]] == [
        "a",
        f"a ({again})",
        f"a ({warmer})",
    ]

    unplayed = saved(tmp_path / "5", {"agent a": {"t": 1}})
    assert [each.agent for each in merging.merge([one, unplayed, warmer], tmp_path)[0]] == ["a", f"a ({warmer})"]

    old, out = shutil.copytree(OLD_FOLDER, tmp_path / "old"), tmp_path / "report"
    new = saved(tmp_path / "new", settings, row(task="easy_1", history="gone.json"))
    done = CliRunner().invoke(app, ["report", str(old), str(new), "--out", str(out)])
    page = (out / "report.html").read_text()
    assert done.exit_code == 0 and "1 episodes have no page" in done.output
    assert "0.897" in page and "different incidents or rules" in page and "Paired comparison" not in page
    assert 'href="./../old/histories/' in page and "&gt; rollback" in next(out.glob("episodes/*")).read_text()
    assert (old / "results.csv").read_bytes() == (OLD_FOLDER / "results.csv").read_bytes()


def test_a_change_to_an_agents_source_stops_a_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "kit").mkdir()
    (tmp_path / "edited_agent.py").write_text("def act(seen):\n    from kit import plans\n    return plans.LINE\n")
    (tmp_path / "kit/plans.py").write_text("from .words import LINE\n")

    def resume(words):
        (tmp_path / "kit/words.py").write_bytes(words)
        saved(tmp_path / "out", Plan.parse("edited_agent:act", "easy", "0", "local", Options()).settings())

    resume(b"LINE = 'done'\n")
    (tmp_path / "unrelated.py").touch()
    resume(b"LINE = 'done'\r\n")
    with pytest.raises(Refused, match=r'agent edited_agent:act {"source"'):
        resume(b"LINE = 'wait'\n")
