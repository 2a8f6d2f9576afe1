"""What is refused before anything starts, and how samples are judged."""

import base64
import json
import os
import re
import stat

import pytest

from tests.support.applications import BOOKSHOP, SERVER, chaos, write_compose
from warroom import Refused
from warroom.agents.experiments.plan import find_experiment
from warroom.harness.targets.compose.hazards import refuse_hazards
from warroom.harness.targets.compose.masking import Masker
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Settings

HAZARDS = {
    "root": ({"privileged": True}, "is privileged"),
    "socket": ({"volumes": ["/var/run/docker.sock:/s:ro"]}, "mounts the Docker socket"),
    "above-socket": ({"volumes": ["/run:/r:ro"]}, "mounts the Docker socket"),
    "open": ({"network_mode": "host"}, "uses host networking"),
    "sees-all": ({"pid": "host"}, "has pid: host"),
    "admin": ({"cap_add": ["SYS_ADMIN"]}, "has the capability SYS_ADMIN"),
    "keeper": ({"volumes": ["theirs:/data"]}, "uses the external volume theirs"),
    "disguised": ({"volumes": ["folder:/data"]}, "uses the volume folder, whose driver"),
    "joined": ({"networks": ["shared"]}, "uses the external network shared"),
    "client": ({"volumes": ["./sockets:/s:ro"]}, "mounts the socket"),
    "kernel": ({"volumes": ["/sys:/s"]}, "may write to /sys"),
}


@pytest.mark.docker
def test_each_hazard_is_refused_with_its_service(tmp_path):
    (tmp_path / "sockets/deep").mkdir(parents=True)
    os.mknod(tmp_path / "sockets/deep/database", stat.S_IFSOCK)
    (tmp_path / "run").mkdir()
    os.mknod(tmp_path / "run/socket-of-a-folder-that-is-copied", stat.S_IFSOCK)
    harmless = SERVER | {"volumes": ["./run:/written", "./run:/read:ro"]}
    folder = {"driver_opts": {"type": "none", "o": "bind", "device": str(tmp_path)}}
    services = {name: SERVER | fields for name, (fields, _) in HAZARDS.items()} | {"harmless": harmless}
    volumes = {"theirs": {"external": True}, "folder": folder}
    write_compose(tmp_path, services=services, volumes=volumes, networks={"shared": {"external": True}})
    with pytest.raises(Refused) as refusal:
        refuse_hazards(Project.read([tmp_path]))
    assert [name for name, (_, reason) in HAZARDS.items() if f"{name} {reason}" not in str(refusal.value)] == []
    assert "harmless" not in str(refusal.value)


@pytest.mark.docker
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "there is no workload"),
        (("--get", "wbe:8000/"), "there is no service 'wbe'; choose from: web"),
        (("--get", "web:8000/", "--experiment", "melt-web"), "is no file and no experiment"),
    ],
)
def test_wrong_input_exits_with_2(tmp_path, arguments, complaint):
    write_compose(tmp_path, services={"web": SERVER})
    done = chaos(tmp_path, *arguments, "--out", "report")
    assert done.returncode == 2 and complaint in done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("journeys: {a: [{get: /orders}]}", "must have the form SERVICE:PORT/PATH"),
        ("journeys: {a: [{get: 'web:1/{{id}}'}]}", "uses {{id}}, which no earlier request captures"),
        ("journeys: {a: [{get: 'web:1/', post: 'web:1/'}]}", "exactly one of"),
        ("journeys:\n  a: ['web:1/']\n  a: ['web:2/']", "warroom.yaml:3: a is given twice"),
        ("command: 'true'\ndeadline: 3", "deadline: Extra inputs"),
        ("command: 'true'\nusers: 0", "users: Input should be greater"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, complaint):
    (tmp_path / "warroom.yaml").write_text(text)
    with pytest.raises(Refused, match=re.escape(complaint)):
        Settings.find([tmp_path])


def test_settings_may_be_saved_on_windows(tmp_path):
    text = "journeys:\r\n\r\n  a:\r\n    - POST: web:80/x\r\n      json: {day: 2027-01-01}\r\n"
    (tmp_path / "warroom.yaml").write_bytes(text.encode("utf-8-sig"))
    steps = Settings.find([tmp_path], gets=["http://web:80?q=1"]).steps
    assert [str(step) for step in steps] == ["POST web:80/x", "GET web:80/?q=1"]
    assert steps[0].document == {"day": "2027-01-01"}


@pytest.mark.docker
@pytest.mark.parametrize(
    ("faults", "complaint"),
    [
        ("{fault: melt, service: web}", "unknown fault 'melt'"),
        ("{fault: delay, service: prices}", "caller: Field required"),
        ("{fault: kill, service: prices, delay_ms: 3}", "delay_ms: Extra inputs"),
        ("{fault: reset, caller: prices, service: reading-tips}", "no link from prices to reading-tips"),
        ("{fault: kill, service: web}, {fault: pause, service: web, at_s: 1}", "on one container at once"),
    ],
)
def test_a_mistake_in_an_experiment_is_named(tmp_path, faults, complaint):
    (path := tmp_path / "mine.yaml").write_text(f"faults: [{faults}]")
    with pytest.raises(Refused, match=complaint):
        find_experiment(str(path), Project.read([BOOKSHOP]), Settings())


def test_hyphens_cannot_give_two_links_one_id(tmp_path):
    project = Project(tmp_path, {"services": {name: {"networks": {"n": None}} for name in ("a", "a-b", "b-c", "c")}})
    found = [find_experiment(name, project, Settings()).first for name in ("reset-a-b-c", "reset-a-b-c 2")]
    assert [(each.caller, each.service) for each in found] == [("a", "b-c"), ("a-b", "c")]


def test_secrets_are_masked_however_they_are_spelled(tmp_path):
    (tmp_path / "password.txt").write_text("from-a-file\n")
    environment = {"DB_PASSWORD": 'p@ss "$$1', "URL": "redis://:in%2Burl@cache", "STRIPE": "sk_4eC39HqLyjWDarjtT1"}
    services = {"web": {"environment": environment | {"MODE": "production", "AUTH": "true"}}}
    services["cache"] = {"command": ["redis-server", "--requirepass", "in-a-command", "--appendonly", "always"]}
    services["cache"]["entrypoint"] = ["start", "--token=in-an-entrypoint"]
    services["cache"]["healthcheck"] = {"test": ["CMD-SHELL", "check --password in-a-check"]}
    mask = Masker(Project(tmp_path, {"services": services, "secrets": {"s": {"file": f"{tmp_path}/password.txt"}}}))
    mask.captured("token", "from-an-answer")
    mask.captured("mode", "production")
    password = 'p@ss "$1'
    spellings = [password, json.dumps(password)[1:-1], "p%40ss+%22%241", base64.b64encode(password.encode()).decode()]
    secrets = [
        *spellings,
        "in+url",
        "in%2Burl",
        "sk_4eC39HqLyjWDarjtT1",
        "from-a-file",
        "in-a-command",
        "in-an-entrypoint",
        "in-a-check",
        "from-an-answer",
    ]
    assert mask(" ".join(secrets)) == " ".join(["[secret]"] * len(secrets))
    assert mask("production is always true") == "production is always true"
