import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.support.observability_parts import loopback
from warroom import Refused
from warroom.agents import chaos
from warroom.env_api.hosting import standing
from warroom.faults.shop import SHOP
from warroom.harness import pool
from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop.shop import Shop

EXPERIMENT = Path(__file__).parents[2] / "examples" / "experiment.json"


def test_a_fault_is_injected_repaired_over_the_api_and_healed(server):
    url = server("--standing", "local")
    assert chaos.is_healthy(url)
    with pytest.raises(Refused, match="cache_down"):
        chaos.inject("gremlins", url)
    assert not chaos.inject("db_connection_leak", url, seed="1")["healthy"]
    assert chaos.alert_is_firing("HighErrorRate:payments", url)

    http = httpx.Client(base_url=url, timeout=120)
    changes = http.post("/step", json={"action": "changes payments"}).json()["observation"]["output"]
    oldest = [line.split("|")[3].strip() for line in changes.splitlines() if "| deploy" in line][-1]
    http.post("/step", json={"action": f"rollback payments {oldest}"})
    assert chaos.is_healthy(url, within_s="60")

    assert not chaos.inject("cache_down", url)["healthy"]
    assert http.get("/grade?finish=true").json()["causes"] == ["cache_down", "db_connection_leak"]
    assert chaos.heal(url) == {"healthy": True, "stale": False, "success_rate": 1, "alerts": [], "in_episode": False}

    http.post("/reset").raise_for_status()
    with pytest.raises(Refused, match="an agent is using"):
        chaos.inject("cache_down", url.removeprefix("http://"))


def test_an_injection_whose_caller_went_away_is_undone(server):
    url = server("--standing", "local")
    body = b'{"fault": "db_connection_leak"}'
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as caller:
        caller.sendall(b"POST /standing/inject HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body))
        caller.sendall(body)
        time.sleep(0.1)
    deadline = time.monotonic() + 60
    while "was healed" not in httpx.get(f"{url}/history").json()["detail"]:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert chaos.is_healthy(url, within_s=60)


def test_a_server_without_a_standing_stack_says_how_to_get_one(server):
    with pytest.raises(Refused, match="--standing local"):
        chaos.heal(server())


def test_what_the_routes_and_probes_would_ignore_is_refused(server):
    url = server("--standing", "local")
    for method, path, body, named in [
        ("POST", "/standing/inject", {"fault": "cache_down", "duration": 5}, "duration"),
        ("POST", "/standing/inject?seed=1", {"fault": "cache_down"}, "seed"),
        ("POST", "/standing/inject", {"fault": "cache_down", "seed": "one"}, "seed"),
        ("POST", "/standing/undo", {"owner": "me", "fault": "cache_down"}, "fault"),
        ("POST", "/standing/heal", {"dry_run": True}, "dry_run"),
        ("GET", "/standing?service=db", None, "service"),
        ("GET", "/api/logs?lvl=error", None, "lvl"),
        ("GET", "/api/metrics?level=error", None, "level"),
        ("POST", "/api/demo/seed-logs?seed=1", None, "seed"),
    ]:
        answer = httpx.request(method, url + path, json=body)
        assert (answer.status_code, named in answer.json()["detail"]) == (422, True), path
    assert not httpx.get(f"{url}/standing").json()["in_episode"]
    for wait in ("soon", "nan", "inf", -1):
        with pytest.raises(Refused, match="within_s"):
            chaos.is_healthy(url, wait)
    for typo, right in (("HighErorRate", "HighErrorRate"), ("HighErrorRate:paymnts", "HighErrorRate:payments")):
        with pytest.raises(Refused, match=right):
            chaos.alert_is_firing(typo, url)


def test_heal_fails_if_the_stack_is_not_healthy_afterwards():
    status = {"healthy": False, "alerts": [{"alert_id": "ServiceDown:payments"}]}
    with loopback(lambda _: httpx.Response(200, json=status)) as url:
        done = subprocess.run([sys.executable, "-m", "warroom", "heal", "--url", url], capture_output=True, text=True)
    assert (done.returncode, "ServiceDown:payments" in done.stderr) == (1, True)


@contextlib.asynccontextmanager
async def standing_stack():
    """One that ticks only when a test says so."""
    stack = standing.Standing(SHOP, "local", [])
    try:
        await stack.beat()
        yield stack
    finally:
        await stack.pool.close()


@pytest.fixture
def bad_ticks(monkeypatch):
    """For each item put into this list, one tick finds payments down, as on a machine that is too busy."""
    tick, left = Shop.tick, []

    async def on_a_busy_machine(shop):
        if left:
            left.pop()
            await shop.stack.runtime.stop("payments-1", signal.SIGKILL)
        return await tick(shop)

    monkeypatch.setattr(Shop, "tick", on_a_busy_machine)
    monkeypatch.setattr(pool, "PAUSES_BETWEEN_BUILDS_S", (0, 0))
    return left


def test_an_unhealthy_new_stack_is_built_again_and_a_stale_tick_is_never_told(bad_ticks):
    async def scenario():
        nothing = {"healthy": False, "stale": True, "success_rate": None, "alerts": [], "in_episode": False}
        bad_ticks.extend(range(2))
        async with standing_stack() as stack:
            assert stack.status()["healthy"] and not bad_ticks
            measurements = stack.pool.target.measurements
            measurements[-1] = replace(measurements[-1], at_s=measurements[-1].at_s - standing.STALE_AFTER_S - 1)
            assert stack.status() == nothing

            bad_ticks.append(0)
            await stack.beat()
            assert stack.status()["alerts"] and not stack.status()["healthy"]
            await stack.heal()
            assert stack.status()["healthy"]

            bad_ticks.extend(range(3))
            with pytest.raises(HarnessError, match="a new stack is not healthy"):
                await stack.heal()
            assert stack.status() == nothing

    asyncio.run(scenario())


def test_no_probe_answers_from_a_stale_tick(monkeypatch):
    monkeypatch.setattr(chaos, "FRESH_TICK_DEADLINE_S", 0)
    stale = {"healthy": False, "stale": True, "success_rate": None, "alerts": [], "in_episode": False}
    with loopback(lambda _: httpx.Response(200, json=stale | {"alert_ids": ["HighErrorRate:edge"]})) as url:
        for probe in (chaos.success_rate, chaos.is_healthy, partial(chaos.alert_is_firing, "HighErrorRate")):
            with pytest.raises(HarnessError, match="played no tick"):
                probe(url)


def test_a_player_learns_no_more_from_the_status_than_from_the_pager():
    async def scenario():
        async with standing_stack() as stack:
            await stack.inject(standing.Injection(fault="edge_caches_private_page", seed=0, owner="me"))
            told = stack.status()
            assert told["success_rate"] < 1 and not told["healthy"] and not stack.pool.target.last_tick.paging

            pager = {"healthy": True, "success_rate": None, "in_episode": True}
            stack.hand_over()
            assert not await stack.undo("me")
            assert stack.status().items() >= pager.items()

            await stack.session.reset({"task_id": "fault:edge_caches_private_page", "seed": 0})
            assert stack.pool.target.last_tick.failure_share and stack.status().items() >= pager.items()

    asyncio.run(scenario())


def run_example(url, folder, *options):
    command = [Path(sys.executable).with_name("chaos"), "--no-version-check", "run", *options, EXPERIMENT]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"WARROOM_URL": url}, capture_output=True)
    return done.returncode, json.loads((folder / "journal.json").read_text())


def test_chaos_toolkit_passes_the_example_and_reports_a_deviation_or_a_fault_that_never_landed(server, tmp_path):
    url = server("--standing", "local")
    for options, exit_code, deviated, injection in [
        ([], 0, False, "succeeded"),
        (["--var", "fault=cache_down"], 1, True, "succeeded"),
        (["--var", "fault=cache_dwn"], 1, False, "failed"),
    ]:
        code, journal = run_example(url, tmp_path, *options)
        assert (code, journal["deviated"]) == (exit_code, deviated), options
        assert [each["status"] for each in journal["run"] + journal["rollbacks"]] == [injection, "succeeded"]
        assert chaos.is_healthy(url) and not httpx.get(f"{url}/standing").json()["in_episode"]


def test_the_example_undoes_only_its_own_injection(server, tmp_path):
    url = server("--standing", "local")
    http = httpx.Client(base_url=url, timeout=120)
    chaos.inject("poison_message", url)
    _, journal = run_example(url, tmp_path, "--var", "fault=process_crashed@auth")
    assert journal["deviated"] and journal["rollbacks"][0]["output"]["undone"]
    assert http.get("/grade?finish=true").json()["causes"] == ["poison_message"]

    start = {"task": "fault:poison_message", "standing": True}
    seat = {"X-Drill-Key": http.post("/drills/start", json=start).raise_for_status().json()["key"]}
    for options in ([], ["--hypothesis-strategy", "after-method-only"]):
        code, journal = run_example(url, tmp_path, *options)
        assert (code, journal["rollbacks"][0]["output"]["undone"]) == (1, False)
    assert http.get("/standing").json().items() >= {"in_episode": True, "success_rate": None}.items()
    assert http.post("/drills/room/act", json={"action": "logs worker"}, headers=seat).json() == {"error": None}


def test_an_injection_that_a_drill_took_up_is_the_drills(server):
    url = server("--standing", "local")
    assert chaos.inject("cache_down", url)["success_rate"] < 1
    httpx.post(f"{url}/drills/start", json={"standing": True}, timeout=120).raise_for_status()
    assert chaos.undo(url).items() >= {"undone": False, "in_episode": True, "success_rate": None}.items()
