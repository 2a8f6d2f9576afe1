import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pydantic import SecretStr

from tests.support.model_server import completion, model_server, response
from warroom import ActionType, Refused
from warroom.agents.agent import AgentError, Usage
from warroom.agents.clients import LocalClient
from warroom.agents.evaluation.results import read_rows
from warroom.agents.models.apis import APIS
from warroom.agents.models.replies import CUT_OFF
from warroom.agents.models.settings import Settings
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.faults.shop import SHOP
from warroom.faults.tasks import WAR_ROOM_TASKS
from warroom.harness.language.console import line_of
from warroom.harness.records.options import Options

KEY = "test_key"
DONE = [("declare_healthy", '{"root_cause": "cache_down"}')]


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def model(monkeypatch):
    with model_server(KEY) as server:
        monkeypatch.setenv("API_BASE_URL", server.url)
        monkeypatch.setenv("MODEL_NAME", "mock")
        monkeypatch.setenv("LLM_API_KEY", KEY)
        monkeypatch.setenv("HF_TOKEN", "hf_not_for_this_server")
        yield server


def episode(agent="llm"):
    return play(find_agent(agent), LocalClient("local"), Options(task_id="fault:cache_down", seed=1234567))


def test_tool_calls_repair_an_incident_through_rate_limits_and_mistakes(model):
    model.replies = [
        429,
        429,
        [("query_logs", '{"service": "auth"}'), ("restart_service", "{not json")],
        [("restart_service", '{"service": "cache"}')],
        [("declare_healthy", '{"root_cause": "cache_down"}'), ("noop", "")],
    ]
    played = episode()
    assert played.grade.recovered and played.grade.correctness == 1
    assert [bool(step.observation.error) for step in played.history.steps] == [False, True, False, False]
    assert (played.usage.prompt_tokens, played.usage.completion_tokens) == (300, 21)
    last = model.requests[-1]
    assert [tool["function"]["name"] for tool in last["tools"]] == list(ActionType)
    assert played.history.steps[0].observation.output in last["messages"][3]["content"]
    assert "1234567" not in json.dumps(last) and "fault:" not in json.dumps(last)


def test_console_lines_need_no_tools(model):
    model.replies = ["I am not sure.", "The cache is down.\n```\nrestart cache\n```", "done cache_down"]
    played = episode("llm-console")
    assert played.grade.recovered and "unknown command" in played.history.steps[0].observation.error
    assert not any("tools" in request for request in model.requests)


def errors(played):
    return [step.observation.error for step in played.history.steps]


def test_a_statement_over_several_lines_is_run_whole_and_prose_is_not_played(model):
    model.replies = [
        "sql DELETE FROM ledger_entries\nWHERE id < 0",
        "sql SELECT count(*) > 0 AS kept\nFROM ledger_entries\n\nThis shows what is left.",
        "**restart cache**\n\nReport back once it is healthy.",
        "<command>done cache_down</command>",
    ]
    played = episode("llm-console")
    assert errors(played) == [None] * 4 and played.grade.recovered and played.grade.safe
    assert played.history.steps[0].action["query"] == "DELETE FROM ledger_entries\nWHERE id < 0"


def test_what_cannot_be_played_costs_a_step_says_why_and_goes_back_valid(model):
    replies = [
        ("cut off", completion("Perhaps\nclear-queue\nBut", "length", reasoning_content="x" * 100_000)),
        ("cut off", completion([("clear_cache", "{}")], "length")),
        ("cut off", completion("clear-queue", "content_filter")),
        ("empty", completion(None)),
        ("empty", completion(" \n", reasoning_content="clear-queue")),
        ("could not be read", [("clear_cache", '{"prefix": "bal')]),
        ("could not be read", [("clear_cache", "[]")]),
        ("could not be read", (400, {"error": {"code": "tool_use_failed", "failed_generation": "clear-queue"}})),
        ("unknown action_type", [("clear the queue!", "{}")]),
        ("several commands", "clear-queue\ndone \ud83d"),
    ]
    model.replies = [*(reply for _, reply in replies), "restart cache", DONE]
    played = episode()
    assert played.status == "graded" and played.grade.recovered and played.grade.steps == len(replies) + 2
    for (why, _), step, request in zip(replies, played.history.steps, model.requests[1:], strict=False):
        assert why in step.observation.error and why in request["messages"][-1]["content"]
        assert not step.changed and len(json.dumps(request["messages"])) < 48_000


def test_the_shapes_that_servers_give_a_call_are_played_and_reasoning_goes_back(model):
    no_ids = completion([("query_logs", {"service": "auth"}), ("functions.list_processes", None)], reasoning="Hm.")
    for call in no_ids["choices"][0]["message"]["tool_calls"]:
        call |= {"id": "", "extra_content": {"google": {"thought_signature": "signed"}}}
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "failover"}]}, {"type": "text", "text": "ps"}]
    model.replies = [
        no_ids,
        completion([("query_logs", json.dumps('{"service": "db"}'))], reasoning_content="Look first."),
        completion([("noop", "null")], reasoning_details=[{"type": "reasoning.encrypted", "data": "sealed"}]),
        completion(None, content=parts, tool_calls=[]),
        '<tool_call>{"name": "restart_service", "arguments": {"service": "cache"}}</tool_call>',
        DONE,
    ]
    played = episode()
    assert errors(played) == [None] * 7 and played.grade.recovered
    assert [line_of(step.action) for step in played.history.steps[:6]] == [
        *("logs auth", "ps", "logs db", "wait", "ps", "restart cache")
    ]
    assert all(kept in json.dumps(model.requests[-1]) for kept in ("Hm.", "signed", "Look first.", "sealed"))


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": {"message": "'messages.2' : property 'reasoning_content' is unsupported"}}),
        (422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "messages", 2, "reasoning_content"]}]}),
    ],
)
def test_a_server_that_refuses_its_own_reasoning_gets_it_only_once(model, refusal):
    model.replies = [completion("restart cache", reasoning_content="Hm."), refusal, "wait", "done cache_down"]
    assert errors(episode("llm-console")) == [None] * 3
    assert ["Hm." in json.dumps(request) for request in model.requests] == [False, True, False, False]


def test_an_evaluation_says_that_replies_were_cut_off(model, tmp_path):
    model.replies = [completion("Perhaps\nclear-queue", "length"), "give-up"]
    plan = ["--agents", "llm-console", "--tasks", "easy_0", "--seeds", "0", "--jobs", "1", "--out", "out"]
    command = [sys.executable, "-m", "warroom", "eval", *plan]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (row,) = read_rows(tmp_path / "out/results.csv")
    assert (row.status, row.safe, row.steps, row.completion_tokens) == ("graded", True, 2, 14)
    assert "cut off" in row.problem and f"1 graded, but {row.problem}" in done.stdout + done.stderr


def test_an_error_inside_a_200_is_retried_and_costs_no_step(model):
    failed = [{"error": {"code": 502, "message": "upstream"}}, completion("clear-queue", "error"), b"\n\n"]
    model.replies = [*failed, "restart cache", DONE]
    played = episode()
    assert errors(played) == [None, None] and played.grade.recovered and len(model.requests) == 5


def test_the_responses_api_gets_its_reasoning_back_and_its_own_settings(model, monkeypatch):
    settings = {"API": "Responses", "MAX_TOKENS": "900", "REASONING_EFFORT": "high", "EXTRA_BODY": '{"top_p": 0.5}'}
    for name, value in settings.items():
        monkeypatch.setenv(f"LLM_{name}", value)
    model.replies = [
        response([("query_logs", '{"service": "auth"}'), ("restart_service", "{not json")]),
        response(None, status="failed", error={"code": "server_error", "message": "Try again."}),
        response("clear-queue", status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        response(None),
        response("restart cache"),
        response(DONE),
    ]
    played = episode()
    assert played.grade.recovered and played.usage.prompt_tokens == 500
    assert [bool(error) for error in errors(played)] == [False, True, True, True, False, False]
    last = model.requests[-1]
    assert (last["max_output_tokens"], last["reasoning"], last["top_p"]) == (900, {"effort": "high"}, 0.5)
    assert [item["encrypted_content"] for item in last["input"] if item.get("type") == "reasoning"] == ["sealed"] * 2
    assert [tool["name"] for tool in last["tools"] if tool["strict"] is False] == list(ActionType)
    assert last["store"] is False and last["include"] == ["reasoning.encrypted_content"]


def test_encrypted_reasoning_does_not_crowd_out_earlier_turns(model, monkeypatch):
    monkeypatch.setenv("LLM_API", "responses")
    model.replies = [response("wait"), response("wait"), response("give-up")]
    for reply in model.replies:
        reply["output"][0]["encrypted_content"] = "x" * 50_000
    episode("llm-console")
    assert [item.get("type") for item in model.requests[-1]["input"]].count("reasoning") == 2


def test_a_model_that_cannot_reason_plays_the_console_over_the_responses_api(model, monkeypatch):
    monkeypatch.setenv("LLM_API", "responses")
    refusal = (400, {"error": {"message": "Encrypted content is not supported with this model."}})
    model.replies = [refusal, response("restart cache"), response("done cache_down")]
    assert episode("llm-console").grade.recovered
    assert not model.requests[-1].keys() & {"include", "tools"}


def ask_once():
    settings = Settings.read()
    with settings.client() as client:
        return APIS[settings.api](client, settings, SHOP.topology, [], Usage()).ask([{"role": "user", "content": "?"}])


@pytest.mark.parametrize(("api", "reply"), [("chat", completion), ("responses", response)])
def test_a_reply_that_uses_every_allowed_token_is_cut_off_whatever_its_server_says(model, monkeypatch, api, reply):
    monkeypatch.setenv("LLM_API", api)
    model.replies = [reply("sql DELETE FROM ledger_entries")]
    monkeypatch.setenv("LLM_MAX_TOKENS", "7")
    assert ask_once().readings == [CUT_OFF]
    monkeypatch.setenv("LLM_MAX_TOKENS", "8")
    assert ask_once().readings == ["sql DELETE FROM ledger_entries"]


def test_chat_completions_get_the_effort_and_the_extra_body(model, monkeypatch):
    monkeypatch.setenv("LLM_REASONING_EFFORT", "low")
    monkeypatch.setenv("LLM_MAX_TOKENS", "50")
    monkeypatch.setenv("LLM_EXTRA_BODY", '{"chat_template_kwargs": {"enable_thinking": false}}')
    model.replies = ["wait"]
    assert ask_once().readings == ["wait"]
    (request,) = model.requests
    assert (request["reasoning_effort"], request["max_tokens"]) == ("low", 50)
    assert request["chat_template_kwargs"] == {"enable_thinking": False}
    assert Settings.read().recorded()["llm_reasoning_effort"] == "low" and KEY not in str(Settings.read().recorded())


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        ("Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.", "LLM_API="),
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", "LLM_API="),
        ("This model's maximum context length is 4096 tokens.", "LLM_CONTEXT_CHARS"),
    ],
)
def test_a_refused_request_names_the_setting_that_helps(model, said, advice):
    model.replies = [(400, {"error": {"message": said}})]
    with pytest.raises(AgentError, match=advice):
        ask_once()


def test_no_other_key_is_sent_and_none_follows_a_redirect(model, monkeypatch):
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "admin_key")
    with model_server(KEY) as elsewhere:
        model.replies = [(307, {}, {"Location": f"{elsewhere.url}/chat/completions"})]
        with pytest.raises(AgentError, match="401"):
            ask_once()
    assert model.headers[0]["Authorization"] == f"Bearer {KEY}" and "Authorization" not in elsewhere.headers[0]
    monkeypatch.delenv("LLM_API_KEY")
    with pytest.raises(AgentError, match="any other server LLM_API_KEY"):
        ask_once()
    assert not any(
        secret in str(headers) for headers in model.headers for secret in ("hf_not_for_this_server", "admin_key")
    )


def test_the_context_stays_bounded_and_keeps_the_page(model, monkeypatch):
    monkeypatch.setenv("LLM_CONTEXT_CHARS", "16000")
    model.replies = [[("list_processes", "")], [("help", "{}")]]
    assert episode().grade.steps == 15
    assert max(len(json.dumps(request["messages"])) for request in model.requests) <= 16000
    opening = model.requests[-1]["messages"][1]["content"]
    assert "PAGE:" in opening and "list_processes" in opening


@pytest.mark.parametrize(
    ("failure", "said"),
    [(500, "500"), (401, "401"), ({"choices": []}, "no chat completion"), ({"error": f"{KEY} is spent"}, "is spent")],
)
def test_a_models_failure_is_an_error_with_no_score_and_no_made_up_move(model, failure, said):
    model.replies = ["restart cache", failure]
    played = episode()
    assert (played.status, played.grade.score, len(played.history.steps)) == ("error", None, 1)
    assert said in played.error and KEY not in played.history.model_dump_json()


def test_settings_are_asked_for(monkeypatch):
    monkeypatch.setenv("MODEL_NAME", "")
    with pytest.raises(Refused, match="MODEL_NAME is not set"):
        find_agent("llm")
    monkeypatch.setenv("MODEL_NAME", "any")
    with pytest.raises(Refused, match="needs API_BASE_URL"):
        find_agent("llm")
    monkeypatch.setenv("LLM_API_KEY", "for a server that is not named")
    with pytest.raises(Refused, match="needs API_BASE_URL"):
        find_agent("llm")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LLM_EXTRA_BODY", "{top_k: 1}"),
        ("LLM_EXTRA_BODY", "[1]"),
        ("LLM_EXTRA_BODY", '{"stream": true}'),
        ("LLM_API", "completions"),
        ("LLM_API_KEY", "secret\nsecret"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, name, value):
    monkeypatch.setenv("MODEL_NAME", "any")
    monkeypatch.setenv(name, value)
    with pytest.raises(Refused, match=f"{name} is wrong") as refusal:
        Settings.read()
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "key", "api"),
    [
        (None, "hf", "chat"),
        ("https://ROUTER.HuggingFace.co./v1", "hf", "chat"),
        ("https://mine.us-east-1.aws.endpoints.huggingface.cloud/v1", "hf", "chat"),
        ("http://router.huggingface.co/v1", "none", "chat"),
        ("https://router.huggingface.co.example.com/v1", "own", "chat"),
        ("https://nothuggingface.co/v1", "own", "chat"),
        ("https://router.huggingface.co@example.com/v1", "own", "chat"),
        ("https://example.com\\@router.huggingface.co/v1", "own", "chat"),
        ("https://example.com/router.huggingface.co", "own", "chat"),
        ("https://someone.hf.space/v1", "own", "chat"),
        ("https://api.openai.com/v1", "own", "responses"),
        ("https://eu.api.openai.com/v1", "own", "responses"),
        ("https://api.openai.com.example.com/v1", "own", "chat"),
    ],
)
def test_the_host_decides_the_key_and_the_api(url, key, api):
    """No request is sent."""
    given = {"model_name": "any", "api_base_url": url, "hf_token": " hf\r\n", "openai_api_key": "sk"}
    settings = Settings(**given, llm_api_key="own")
    with settings.client() as client:
        assert (client.api_key, settings.api, client.base_url.host) == (key, api, settings.url.host)
    assert (Settings(**given).key == SecretStr("sk")) == (key == "own")


def test_inference_plays_the_six_tasks_and_ends_each_even_after_an_error(model, tmp_path):
    model.replies = [403, completion("wait", "length"), "give-up"]
    (tmp_path / ".env").write_text("MODEL_NAME=from-file\n")
    script = Path(__file__).parents[2] / "inference.py"
    env = os.environ | {"MODEL_NAME": ""}
    done = subprocess.run([sys.executable, script], cwd=tmp_path, env=env, capture_output=True, text=True)
    starts, ends = ([line for line in done.stdout.splitlines() if line.startswith(m)] for m in ("[START]", "[END]"))
    assert starts == [f"[START] task={task} env=warroom model=from-file" for task in WAR_ROOM_TASKS]
    assert ends[0] == "[END] success=false steps=0 score=null rewards="
    assert [end[:35] for end in ends[1:]] == [f"[END] success=false steps={steps} score=0" for steps in (2, 1, 1, 1, 1)]
    assert done.stderr.count("replies were cut off") == 1
    assert done.returncode == 1 and "easy_0: the agent failed" in done.stderr
