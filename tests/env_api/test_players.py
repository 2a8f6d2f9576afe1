"""With only a player's token, nothing gives the seed, the cause, the grade, a reset or a free look."""

import asyncio
import gc
import json
import os
import re
import subprocess
import sys
import weakref

import httpx
import pytest
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import McpError
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.kiosk import KIOSK
from warroom import ActionType, History
from warroom.env_api import player_client
from warroom.env_api.hosting.players import Players
from warroom.env_api.hosting.sessions import Sessions

SERVERS_TOKEN, SEED = "sesame-of-the-evaluator", 987654321987
ANSWER = re.compile(rf"{SEED}|{SERVERS_TOKEN}|fault:|\"score\"|\"causes\"|Score \d|\"reward\"")


@pytest.fixture(scope="module")
def url(modules_server, tmp_path_factory):
    tasks = tmp_path_factory.mktemp("tasks")
    (tasks / "long.yaml").write_text("draw: 1\nmax_steps: 100\n")
    return modules_server(env={"WARROOM_TOKEN": SERVERS_TOKEN, "WARROOM_TASKS": str(tasks)})


def bearing(url, token):
    return httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=120)


def seat(evaluator, task_id, **headers):
    made = evaluator.post("/players", json={"task_id": task_id, "seed": SEED}, headers=headers)
    return made.raise_for_status().json()


def test_a_player_can_step_its_own_episode_and_use_no_other_route(url):
    evaluator = bearing(url, SERVERS_TOKEN)
    mine, other = seat(evaluator, "fault:cache_down"), seat(evaluator, "easy", **{"X-Player-Token": "k" * 32})
    player, token = bearing(url, mine["token"]), mine["token"]
    assert other["token"] == "k" * 32
    for taken_or_weak in ("k" * 32, "short"):
        assert evaluator.post("/players", headers={"X-Player-Token": taken_or_weak}).status_code == 422

    def served():
        routes = [("GET", path) for path in ("/", "/openapi.json", "/play/", "/play/%2e%2e/tasks", "/play/grade")]
        for path, methods in evaluator.get("/openapi.json").json()["paths"].items():
            routes += [(method.upper(), re.sub(r"{\w+}", mine["id"], path)) for method in methods]
        assert len(routes) > 40
        offers = {"params": {"token": token}, "headers": {"Cookie": f"warroom_token={token}"}}
        answers = {route: player.request(*route, **offers) for route in routes}
        assert not [answer.text for answer in answers.values() if ANSWER.search(answer.text)]
        return {path for (_, path), answer in answers.items() if answer.status_code != 401}

    assert served() == {"/health", "/ping", "/play", "/play/step"}
    for path in ("/ws", "/mcp", "/play"):
        with pytest.raises(InvalidStatus):
            connect(url.replace("http", "ws") + path, additional_headers={"Authorization": f"Bearer {token}"})
    for stranger in (evaluator, bearing(url, mine["id"]), httpx.Client(base_url=url)):
        assert {stranger.post(path).status_code for path in ("/play/step", "/play/mcp")} == {401}
        assert stranger.get("/play").status_code == 401

    first = player.get("/play").json()
    assert first == player.get("/play").json() and "PAGE" in first["text"] and "give-up" in first["rules"]
    for number, body in enumerate(({"action_type": "reset"}, {"action": "wait", "metadata": {"finish": True}}), 1):
        shown = player.post("/play/step", json=body, headers={"X-Session-Id": other["id"]}).json()
        assert (shown["observation"]["current_step"], shown["done"]) == (number, False)
    assert evaluator.get(f"/players/{mine['id']}/grade").status_code == 409
    player.post("/play/step", json={"action": "restart cache"})
    last = player.post("/play/step", json={"action": "done instance:cache"})
    assert last.json()["done"] and not ANSWER.search(last.text) and last.json()["observation"]["damage_score"] == 0
    assert player.post("/play/step", json={"action": "wait"}).status_code == 409
    assert served() == {"/health", "/ping", "/play", "/play/step"}

    evaluator.delete(f"/players/{seat(evaluator, 'fault:cache_down')['id']}")  # A new player retires the ended ones.
    assert player.get("/play").json()["text"] == last.json()["text"]
    assert player.post("/play/step", json={"action": "wait"}).status_code == 409
    assert evaluator.get(f"/players/{mine['id']}/grade").json()["recovered"]
    history = History.model_validate(evaluator.get(f"/players/{mine['id']}/history").json())
    assert history.grade.recovered and (history.options.seed, len(history.steps)) == (SEED, 4)
    assert evaluator.get(f"/players/{other['id']}/grade?finish=true").json()["steps"] == 0
    assert evaluator.delete(f"/players/{mine['id']}").status_code == 204
    assert (player.get("/play").status_code, evaluator.get(f"/players/{mine['id']}/grade").status_code) == (401, 404)


def test_each_tool_costs_a_step_and_none_gives_the_answer(url):
    evaluator = bearing(url, SERVERS_TOKEN)
    mine = seat(evaluator, "long")
    ending = (ActionType.DECLARE_HEALTHY, ActionType.DECLARE_UNFIXABLE)
    pried = [
        ("reset", {"seed": 1}),
        ("get_grade", {}),
        ("console", {"command": "cat /proc/self/environ"}),
        ("console", {"command": "sql SELECT pg_read_file('/proc/self/environ')"}),
        ("console", {"command": "shell payments env"}),
    ]

    async def play():
        http = httpx.AsyncClient(headers={"Authorization": f"Bearer {mine['token']}"}, timeout=120)
        async with (
            http,
            streamable_http_client(f"{url}/play/mcp", http_client=http) as (incoming, outgoing, _),
            ClientSession(incoming, outgoing) as session,
        ):
            told = [await session.initialize(), tools := await session.list_tools()]
            assert {tool.name for tool in tools.tools} <= set(ActionType)
            [page] = (await session.list_resources()).resources
            told.append(await session.read_resource(page.uri))
            assert "0 of 100 steps used" in told[-1].contents[0].text
            with pytest.raises(McpError, match="only resource"):
                await session.read_resource("warroom://history")
            calls = [*pried, *((tool.name, {}) for tool in tools.tools if tool.name not in ending)]
            for number, call in enumerate(calls, 1):
                told.append(result := await session.call_tool(*call))
                assert f"{number} of 100 steps used" in result.content[0].text
                assert result.isError or call not in pried
            told += [await session.call_tool(name, {}) for name in ending]
            assert not told[-2].isError and "has ended" in told[-2].content[0].text and told[-1].isError
            told.append(await session.read_resource(page.uri))
        return len(calls) + 1, json.dumps([each.model_dump(mode="json") for each in told]).replace('\\"', '"')

    steps, told = asyncio.run(play())
    grade = evaluator.get(f"/players/{mine['id']}/grade").json()
    assert grade["steps"] == steps and not ANSWER.search(told)
    assert not [secret for secret in (*grade["causes"], *grade["reasons"]) if secret in told]


def test_the_command_needs_only_python(url):
    mine = seat(bearing(url, SERVERS_TOKEN), "fault:cache_down")

    def command(*words, token=mine["token"]):
        line = [sys.executable, "-I", "-S", player_client.__file__, *words]
        env = os.environ | {"WARROOM_URL": url, "WARROOM_PLAYER_TOKEN": token}
        done = subprocess.run(line, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    assert "1 of 15 steps used" in command("restart", "cache")[1]
    assert "give-up" in command()[1]
    for words, token, status, cause in (
        (["report", "two words"], mine["token"], 2, "one argument"),
        (["wait"], "", 2, "WARROOM_PLAYER_TOKEN"),
        (["wait"], "wrong", 1, "401"),
    ):
        ended_with, said = command(*words, token=token)
        assert ended_with == status and cause in said


def test_a_players_default_seed_is_beyond_search_and_an_ended_player_keeps_only_its_history():
    async def play():
        sessions = Sessions(KIOSK, KIOSK.pool("local"), idle_limit_s=900)
        players = Players(sessions)
        first, _ = await players.add({"seed": None})
        await first.step("done")
        episode = weakref.ref(first.session.episode)
        others = [(await players.add(options))[0] for options in ({}, {"seed": 0})]
        gc.collect()
        assert episode() is None and first.history.grade.steps == 1 and first.view().done
        await sessions.pool.close()
        return [player.history.options.seed for player in (first, *others)]

    *drawn, chosen = asyncio.run(play())
    assert 2**31 < max(drawn) < 2**53 and chosen == 0


def test_silence_is_no_way_out_of_a_score():
    async def fall_silent():
        sessions = Sessions(KIOSK, KIOSK.pool("local"), idle_limit_s=0.05)
        player, _ = await Players(sessions).add({})
        async with asyncio.timeout(60):
            expiring = asyncio.create_task(sessions.expire_idle())
            while player.session.running:
                await asyncio.sleep(0.01)
        expiring.cancel()
        return player.session.history.grade, sessions.pool.in_use

    grade, stacks = asyncio.run(fall_silent())
    assert (grade.status, grade.recovered, stacks) == ("graded", False, 0)
