import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from openenv import GenericEnvClient
from openenv.cli._cli_utils import validate_env_structure
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from warroom import Refused
from warroom.env_api.server.serve import serve
from warroom.faults.shop import SHOP

REPOSITORY = Path(__file__).parents[2]
OPENENV = Path(sys.executable).with_name("openenv")


def client(url, session=None):
    return httpx.Client(base_url=url, timeout=120, headers={"X-Session-Id": session} if session else {})


def stacks_in_use(http):
    line = next(line for line in http.get("/metrics").text.splitlines() if line.startswith("warroom_stacks_in_use"))
    return float(line.split()[1])


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_an_http_session_survives_every_kind_of_mistake(server):
    http = client(server())
    early = http.post("/step", json={"action_type": "noop"})
    assert (early.status_code, early.json()["detail"]) == (409, "there is no episode yet; reset first")
    for options, cause in (
        ({"task_id": "nope"}, "easy_0"),
        ({"seed": -1}, "seed"),
        ({"colour": 1}, "task_id"),
        ({"task_id": "/etc/x.yaml"}, "unknown task"),
    ):
        refused = http.post("/reset", json=options)
        assert refused.status_code == 422 and cause in refused.json()["detail"]

    first = http.post("/reset").json()
    assert first["observation"]["alerts"] and not first["done"]
    for body in (b"{", b"[1]", b"{}", b'{"action": 3}', b"\xff\xfe"):
        assert http.post("/step", content=body).status_code == 422
    assert http.post("/step", content=b" " * 700_000).status_code == 413
    with socket.create_connection((http.base_url.host, http.base_url.port), 60) as endless:
        endless.sendall(b"GET /ping HTTP/1.1\r\nX-Long: " + b"x" * 70_000)
        assert endless.recv(100).startswith(b"HTTP/1.1 400")
    assert http.get("/state").json()["step_count"] == 0

    wrong = http.post("/step", json={"action_type": "query_logs", "service": "mainframe"}).json()["observation"]
    assert "mainframe" in wrong["error"] and "payments" in wrong["error"] and wrong["current_step"] == 1
    for body in ({"action": "logs payments"}, {"action": {"action_type": "inspect_logs", "target": "PAYMENTS"}}):
        assert "PoolExhausted" in http.post("/step", json=body).json()["observation"]["output"]
    assert http.get("/grade").status_code == http.get("/history").status_code == 409

    http.post("/step", json={"action_type": "rollback_deployment"})
    last = http.post("/step", json={"action": "done db_connection_leak"}).json()
    assert last["done"] and last["observation"]["grade"] == http.get("/grade").json()
    assert http.get("/history").json()["grade"]["recovered"]
    late = http.post("/step", json={"action_type": "noop"})
    assert late.status_code == 409 and "has ended" in late.json()["detail"]
    assert http.post("/reset").status_code == 200
    assert http.get("/grade", params={"finish": "true"}).json()["steps"] == 0
    cut = http.post("/finish").json()
    assert cut["info"]["truncated"] and cut["reward"] == cut["info"]["return"] == cut["observation"]["grade"]["score"]

    assert {"easy_0", "hard"} <= {task["task_id"] for task in http.get("/tasks").json()["tasks"]}
    assert (http.get("/tasks/hard_1").json()["max_steps"], http.get("/tasks/nope").status_code) == (30, 404)
    assert http.get("/schema").json()["action"]["title"] == "WarroomAction"
    creation = http.post("/mcp", json={"jsonrpc": "2.0", "id": 7, "method": "openenv/session/create"}).json()
    assert (creation["id"], creation["error"]["code"]) == (7, -32601)
    assert "cache_down" in http.get("/causes").json()["causes"]
    assert http.post("/warroom/num_tasks", json={"split": "test"}).json() == {"num_tasks": 4}


def test_a_websocket_session_survives_every_kind_of_mistake(server):
    url = server()
    with GenericEnvClient(base_url=url).sync() as env:
        with pytest.raises(RuntimeError, match="reset first"):
            env.step({"action_type": "noop"})
        with pytest.raises(RuntimeError, match="unknown task"):
            env.reset(task_id="nope")
        first = env.reset(task_id="easy_1", seed=1234567891, episode_id="mine")
        assert not any(secret in json.dumps(first.observation) for secret in ("easy_1", "1234567891", "bad_release"))
        assert "restart_service" in env.step({"action_type": "reboot"}).observation["error"]
        assert "deploy" in env.step({"action_type": "console", "command": "changes"}).observation["output"]
        assert (env.state()["episode_id"], env.state()["step_count"]) == ("mine", 2)
        assert env.step({"action_type": "declare_unfixable"}).done
        with pytest.raises(RuntimeError, match="has ended"):
            env.step({"action_type": "noop"})
        assert not env.reset().done

    with connect(url.replace("http", "ws") + "/ws") as ws:
        for frame in ("{", "[1]", b"\x00", "[" * 5000, '{"type": "step", "data": 3}', '{"type": "dance"}'):
            ws.send(frame)
            assert json.loads(ws.recv())["type"] == "error"
        ws.send('{"type": "state"}')
        assert json.loads(ws.recv())["data"]["step_count"] == 0


def test_an_action_nested_past_pythons_stack_is_a_wrong_action(server):
    url = server()
    http = client(url)
    http.post("/reset")
    nested = [
        '{"action_type": "noop", "action": ' * 500 + "{}" + "}" * 500,
        '{"action_type": "query_logs", "service": ' + "[" * 1010 + "]" * 1010 + "}",
    ]
    for number, body in enumerate(nested, 1):
        observation = http.post("/step", content=body).json()["observation"]
        assert observation["error"] and observation["current_step"] == number
    assert http.get("/grade?finish=true").json()["steps"] == 2


def test_sessions_are_separate_and_a_full_server_refuses(server):
    url = server("--max-sessions", "3")
    clients = [client(url, name) for name in "abc"]

    def play(http):
        http.post("/reset", json={"task_id": "easy_1", "seed": 0}).raise_for_status()
        name = http.headers["X-Session-Id"]
        http.post("/step", json={"action": f"redis SET {name} 1"})
        return http.post("/step", json={"action": "redis KEYS ?"}).json()["observation"]["output"]

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(play, clients)) == ["a", "b", "c"]
    refused = client(url, "d").post("/reset")
    assert refused.status_code == 503 and refused.headers["Retry-After"] and "full" in refused.json()["detail"]
    assert refused.json()["code"] == "CAPACITY_REACHED"
    with GenericEnvClient(base_url=url).sync() as env, pytest.raises(RuntimeError, match=r"full.*code: CAPACITY_REACH"):
        env.reset()
    assert clients[1].post("/reset").status_code == 200
    clients[0].get("/grade?finish=true")
    assert client(url, "d").post("/reset").status_code == 200


def test_clients_that_vanish_or_fall_silent_give_their_stack_back(server):
    url = server(env={"WARROOM_IDLE_S": "4"})
    http = client(url)
    with connect(url.replace("http", "ws") + "/ws") as vanishing:
        vanishing.send('{"type": "reset"}')
        vanishing.recv()
        assert stacks_in_use(http) == 1
        vanishing.socket.close()
    eventually(lambda: stacks_in_use(http) == 0)

    http.post("/reset")
    eventually(lambda: stacks_in_use(http) == 0)
    assert "4 s of silence" in http.post("/step", json={"action": "wait"}).json()["detail"]


def test_strangers_are_turned_away(server):
    url = server(env={"WARROOM_TOKEN": "sesame"})
    http, token = client(url), {"Authorization": "Bearer sesame"}
    assert http.get("/health").status_code == 200
    assert http.get("/tasks").status_code == http.get("/tasks?token=wrong").status_code == 401
    assert http.get("/tasks", headers=token | {"Origin": url}).status_code == 200
    origins = ({"Origin": "http://elsewhere.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"})
    for foreign in (*origins, {"Host": "elsewhere.example"}):
        assert http.get("/tasks", headers=token | foreign).status_code == 403
    socket_url = url.replace("http", "ws") + "/ws"
    for address, origin in ((socket_url, None), (f"{socket_url}?token=sesame", "http://elsewhere.example")):
        with pytest.raises(InvalidStatus):
            connect(address, origin=origin)
    with connect(f"{socket_url}?token=sesame") as ws:
        assert ws.ping().wait(30)
    assert http.get("/?token=sesame").headers["location"] == "/"
    assert http.get("/tasks").status_code == 200  # By the cookie.


def test_a_public_address_needs_a_token_and_a_taken_port_is_named(server, monkeypatch):
    monkeypatch.delenv("WARROOM_TOKEN", raising=False)
    with pytest.raises(Refused, match="WARROOM_TOKEN"):
        serve(SHOP, host="0.0.0.0")
    with pytest.raises(Refused, match="in use"):
        serve(SHOP, port=int(server().rpartition(":")[2]))


def test_openenv_validates_the_folder_and_the_server(server):
    validate_env_structure(REPOSITORY)  # This is the check that `openenv push` makes.
    for arguments in ([str(REPOSITORY), "--level", "static"], ["--url", server()]):
        done = subprocess.run([OPENENV, "validate", *arguments], capture_output=True, text=True)
        assert done.returncode == 0 and "Verdict: PASS" in done.stdout, done.stdout + done.stderr
