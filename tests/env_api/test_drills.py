"""The war room's routes and its terminal, on real servers and stacks."""

import json
import os
import signal
import subprocess
import sys
import time

import httpx
import pytest

from warroom.env_api.drills.drill import danger
from warroom.faults.shop import SHOP
from warroom.harness.grading.grade import grade
from warroom.harness.records.history import History

SEED = 918273645


def eventually(look, deadline_s=120):
    end = time.monotonic() + deadline_s
    while not (found := look()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.1)
    return found


class Seat:
    def __init__(self, url, key=None, name="", **start):
        self.url, self.name, self.key = url, name, ""
        self.key = key or self.post("start", **start).raise_for_status().json()["key"]

    def get(self, path, **params):
        return self._send("GET", path, params=params)

    def post(self, path, **body):
        return self._send("POST", path, json=body)

    def _send(self, method, path, **content):
        headers = {"X-Drill-Key": self.key, "X-Drill-Name": self.name}
        return httpx.request(method, f"{self.url}/drills/{path}", headers=headers, timeout=120, **content)

    def view(self):
        return self.get("room").raise_for_status().json()

    def act(self, line):
        assert self.post("room/act", action=line).json() == {"error": None}

    def review(self):
        record = eventually(lambda: self.view().get("ended"))["record"]
        return eventually(lambda: not (review := self.get(f"past/{record}").json())["repairing"] and review)


def test_only_the_facilitator_reaches_the_answer_and_an_added_fault_is_graded(server):
    url = server()
    facilitator = Seat(url, task="easy_1", seed=SEED, live=False, facilitate=True)
    answer = facilitator.view()["answer"]
    assert (answer["task"], answer["seed"], answer["causes"][0]["name"]) == ("easy_1", str(SEED), "bad_release")
    responder = Seat(url, facilitator.view()["invite"])

    assert responder.post("room/fault", name="cache_down").status_code == 403
    assert "unknown fault" in facilitator.post("room/fault", name="gremlins").json()["detail"]
    facilitator.post("room/fault", name="poison_message").raise_for_status()
    replies = [responder.post("room/look", panel=panel, service="worker") for panel in ("logs", "traces", "changes")]
    replies += [responder.get(path) for path in ("room", "past", "watch")]
    seen = "".join(reply.raise_for_status().text for reply in replies)
    for secret in (
        "easy_1",
        str(SEED),
        "bad_release",
        "poison_message",
        "key:queue",
        facilitator.key,
        *answer["hints"],
    ):
        assert secret not in seen
    assert responder.get("watch").json() == {"episodes": []}
    assert Seat(url, responder.key[:-1]).get("room").status_code == 404

    # Each look cost a step, as it would an agent. A risky action that is not confirmed costs nothing.
    assert responder.post("room/act", action="clear-queue").json() == {"confirm": "purging the queue"}
    assert responder.view()["used"] == 3
    hints = facilitator.view()["answer"]["hints"]
    assert [responder.post("room/hint").json()["hint"] for _ in range(3)] == hints
    assert responder.post("room/hint").json()["detail"] == "no hint is left"
    assert hints[-1].endswith("File the cause as key:PREFIX.")
    offered = {line: responder.get("room/complete", line=line).json()["options"] for line in ("done ", "done release:")}
    assert ["release:", ""] in offered["done "] and ["release:auth@", ""] in offered["done release:"]
    assert "bad_release" not in str(offered)
    responder.act(f"done {answer['causes'][0]['places'][0]}")

    debrief = responder.review()["debrief"]
    assert {"Not diagnosed: poison_message.", "Hints cost 0.15."} <= set(debrief["grade"]["reasons"])
    assert (debrief["detected"], debrief["recovered"]) == ("4 steps", "never")
    assert [event["text"] for event in debrief["timeline"] if event["kind"] == "fault"] == ["poison_message on worker"]
    assert debrief["repair"]["recovered"]
    assert [line.split()[0] for line, changed in debrief["repair"]["lines"] if changed] == ["rollback", "redis"]
    assert responder.post("room/act", action="wait").status_code == 409

    # The team had read the worker's log, and never looked at the queue itself or at the release.
    release, poison = debrief["lesson"]["causes"]
    assert [(each["look"], each["status"]) for each in poison["evidence"]][-2:] == [
        ("logs worker warning", "seen"),
        ("redis LINDEX queue:settlements 0", "missed"),
    ]
    assert "cannot handle message" in poison["evidence"][-2]["excerpt"][0]
    assert [each["status"] for each in release["evidence"]] == ["missed", "missed"]
    hunks = [line for line in release["evidence"][1]["excerpt"] if line.startswith("@@")]
    assert len(hunks) == 1, "of the release's hunks, only the guilty one is evidence"
    assert [link["stage"] for link in release["chain"]][:3] == ["cause", "log", "service"]
    assert "KeyError" in release["chain"][1]["text"] and release["chain"][-3]["title"] == "edge"
    assert "QueueBacklog" in poison["chain"][-1]["text"] and "QueueBacklog" not in str(release["chain"])
    assert "That completes the repair of poison_message." in debrief["lesson"]["steps"][-2]["why"]


def test_an_abandoned_drill_frees_its_stack_and_records_survive_a_restart(server, tmp_path):
    url = server("--max-sessions", "1", env={"WARROOM_IDLE_S": "5"})
    assert "choose from" in Seat(url, "none").post("start", task="nonsense").json()["detail"]
    abandoned = Seat(url, task="easy_1", seed=1)
    assert abandoned.post("start").status_code == 503
    eventually(lambda: abandoned.get("past").json()["drills"])
    assert abandoned.review()["debrief"]["ending"] == "abandoned"
    assert "warroom_stacks_in_use 0.0" in httpx.get(f"{url}/metrics").text

    Seat(url, task="easy_1", seed=2).act("report still looking")
    server.process.send_signal(signal.SIGINT)
    server.process.wait(60)
    folder = tmp_path / "data" / "drills"
    (folder / f"{'a' * 32}.drill.json").write_text('{"format": 1, "id"')
    (folder / f"{'b' * 32}.drill.json").write_text('{"format": 3}')

    later = Seat(server(), abandoned.key)
    past = later.get("past").json()
    assert [(each["seed"], each["score"]) for each in past["drills"]] == [("2", None), ("1", None)]
    assert "still looking" in later.get(f"past/{past['drills'][0]['id']}").json()["postmortem"]
    unreadable, newer = sorted(past["problems"])
    assert "not UTF-8 JSON" in unreadable and "has format 3" in newer
    assert "the server has restarted" in later.get("room").json()["detail"]


def test_a_running_drill_is_hidden_from_every_server_and_is_interrupted_by_kill_9(server, tmp_path):
    other = Seat(server(), "none")
    seat = Seat(server(), task="easy_1", seed=2)
    seat.post("room/hint").raise_for_status()
    seat.act("report still looking")
    record = next(tmp_path.glob("data/drills/*.drill.json")).name.partition(".")[0]
    for each in (seat, other):
        assert each.get("past").json() == {"drills": [], "total": 0, "problems": []}
        assert {each.get(f"past/{record}{part}").status_code for part in ("", "/history")} == {422}
    server.process.kill()
    server.process.wait(60)

    assert [(each["ending"], each["score"]) for each in other.get("past").json()["drills"]] == [("interrupted", None)]
    timeline = other.get(f"past/{record}").json()["debrief"]["timeline"]
    assert [event["kind"] for event in timeline] == ["page", "hint", "status"]


def test_a_live_drill_on_the_standing_stack_counts_time_and_takes_up_an_injected_fault(server, tmp_path):
    url = server("--standing", "local")
    seat = Seat(url, task="easy_1", seed=1, standing=True)
    assert not httpx.get(f"{url}/standing").json()["healthy"]
    assert seat.post("start", standing=True).status_code == 409
    eventually(lambda: seat.view()["used"] >= 2)
    lines = seat.post("room/look", panel="logs", level="error").json()["lines"]
    assert any("gateway" in line["service.node.name"] for line in lines)
    assert seat.post("room/look", panel="traces").json()["trace"]["spans"][0]["failed"]
    assert seat.view()["feed"] == []
    seat.act("rollback")
    seat.act("done bad_release")
    assert seat.review()["debrief"]["grade"]["recovered"]
    history = History.load(next((tmp_path / "data" / "drills").glob("*.history.json")))
    assert history.grade == grade(history)
    assert history.grade.efficiency == pytest.approx(1 - len(history.ticks) / (15 * 60), abs=1e-4)

    httpx.post(f"{url}/standing/inject", json={"fault": "cache_down"}, timeout=120).raise_for_status()
    assert "would see its answer" in seat.post("start", standing=True, facilitate=True).json()["detail"]
    seat = Seat(url, standing=True)
    assert "ServiceDown on cache" in seat.view()["page"]
    httpx.post(f"{url}/standing/heal", timeout=120).raise_for_status()
    assert seat.review()["debrief"]["ending"] == "interrupted"


def test_the_terminal_plays_a_drill_to_its_postmortem(tmp_path):
    clear_screen = "sql select chr(27) || '[2J'"
    lines = [
        "failover",
        "n",
        "hint",
        clear_screen,
        "wait",
        "wait",
        "wait",
        "report a | [x](y)",
        "rollback",
        "done bad_release",
    ]
    played = subprocess.run(
        [sys.executable, "-c", "from warroom.cli import main; main()", "drill", "easy_1", "--seed", "1", "--steps"],
        input="\r".join(lines) + "\r",
        env=os.environ | {"WARROOM_DATA": str(tmp_path), "WARROOM_NAME": "First", "COLUMNS": "200"},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert played.returncode == 0, played.stderr
    for expected in ("PAGE: HighErrorRate", "Not done.", "Hints cost 0.05.", "the runbooks recovered", "| [x](y)"):
        assert expected in played.stdout
    assert "Customer support: Since the page, 8 of 12 logins" in played.stdout
    assert "Time to the first status update: 5 steps" in played.stdout and "First (commander)" in played.stdout
    history = History.load(next(tmp_path.glob("drills/*.history.json")))
    assert [step.action["action_type"] for step in history.steps[4:]] == [
        "report",
        "rollback_deployment",
        "declare_healthy",
    ]
    assert history.grade.recovered
    assert "\x1b[2J" in history.steps[0].observation.output and "\x1b[2J" not in played.stdout
    assert json.loads(next(tmp_path.glob("drills/*.drill.json")).read_text())["score"] == history.grade.score


def test_a_lobby_shows_nothing_a_scheduled_ticket_pages_and_a_broken_character_breaks_no_view(server):
    url = server()
    facilitator = Seat(url, task="fault:dead_replication_slot", seed=0, live=False, facilitate=True, lobby=True)
    assert "no responder is here" in facilitator.post("room/begin").json()["detail"]
    commander, operator = (Seat(url, facilitator.view()["invite"], name) for name in ("First", "Second"))
    assert "StorageFilling" not in str(commander.view()) + str(operator.view())
    for path, body in (("act", {"action": "logs db"}), ("look", {"panel": "changes"}), ("hint", {})):
        assert operator.post(f"room/{path}", **body).json()["detail"] == "the drill has not begun"
    assert operator.get("room/complete", line="alert ").status_code == 409

    for name in ("double_charge", "cache_down"):
        facilitator.post("room/fault", name=name, at=1, pages=True).raise_for_status()
    assert "from step 1 to step 14" in facilitator.post("room/fault", name="auth_bug", at=15).json()["detail"]
    assert "touches something" in facilitator.post("room/fault", name="double_charge", at=2).json()["detail"]
    facilitator.post("room/fault/cancel", id=facilitator.view()["answer"]["scheduled"][1]["id"]).raise_for_status()
    assert "double_charge" not in str(commander.view())
    assert operator.post("room/begin").status_code == 403
    commander.post("room/begin").raise_for_status()

    assert commander.post("room/pause", paused=True).status_code == 403
    facilitator.post("room/pause", paused=True).raise_for_status()
    assert operator.post("room/act", action="wait").json()["detail"] == "the drill is paused"
    facilitator.post("room/pause", paused=False).raise_for_status()
    for ending in ("done", "GIVE-UP", {"action_type": "declare_healthy"}):
        assert operator.post("room/act", action=ending, confirmed=True).json()["detail"].endswith("ask First")
    operator.act("wait")
    [paged] = [entry["output"] for entry in operator.view()["feed"] if entry["kind"] == "page"]
    assert "the payment twice" in paged
    assert [cause["name"] for cause in facilitator.view()["answer"]["causes"]][1:] == ["double_charge"]

    headers = {"X-Drill-Key": facilitator.key, "Content-Type": "application/json"}
    sent = httpx.post(f"{facilitator.url}/drills/room/act", content=rb'{"action": "logs \ud83d"}', headers=headers)
    assert sent.status_code < 500
    page = facilitator.view()["page"]
    assert page.count("the payment twice") == 1 and "You are on call" not in page

    unbegun = Seat(url, name="First", family="backlog", lobby=True)
    unbegun.post("room/call-off").raise_for_status()
    assert "called off" in eventually(lambda: unbegun.view().get("ended"))["problem"]
    assert unbegun.get("past").json()["total"] == 0


def test_a_person_is_asked_before_a_purge_of_the_queue_but_not_before_a_read():
    asked = [danger(f"redis {command}", SHOP) for command in ("LLEN queue:settlements", "DEL queue:settlements")]
    assert asked == [None, "purging the queue"]
