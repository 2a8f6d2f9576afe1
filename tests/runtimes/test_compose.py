"""The committed compose file: held to the stack's layout, and run."""

import os
import re
import secrets
import subprocess
import time
from pathlib import Path

import docker
import httpx
import pytest
import yaml
from elasticsearch import Elasticsearch

from warroom.agents import chaos
from warroom.harness.runtimes.base import HOST
from warroom.harness.runtimes.docker import confinement
from warroom.harness.targets.shop.drivers import BLUEPRINT
from warroom.harness.targets.shop.layout import SERVICES, instance_name

REPOSITORY = Path(__file__).parents[2]
DECLARED = yaml.safe_load((REPOSITORY / "docker-compose.yml").read_text())["services"]


def megabytes(text):
    return int(text.removesuffix("m"))


@pytest.mark.parametrize("name", [HOST, *SERVICES])
def test_a_stack_service_is_declared_as_the_runtime_would_make_it(name):
    service, limits = DECLARED[name], confinement.limits(BLUEPRINT, name)
    assert service["command"] == [name if name == HOST else instance_name(name), "--stay"]
    assert service["network_mode"] == ("none" if name == HOST else f"service:{HOST}")
    assert name == HOST or service["environment"] == {"PORT": SERVICES[name].port}
    assert service["user"] == f"{confinement.NOBODY}:{confinement.NOBODY}"
    for key in ("read_only", "cap_drop", "security_opt", "pids_limit"):
        assert service[key] == limits[key]
    assert megabytes(service["mem_limit"]) <= megabytes(limits["mem_limit"])
    assert dict(each.split(":") for each in service["tmpfs"]) == confinement.scratch(BLUEPRINT, name)
    mounts = [each.split(":") for each in service["volumes"]]
    parts = {f"{confinement.ROOT}/{part}": writable for part, writable in confinement.parts(BLUEPRINT, name).items()}
    assert {target: not mode for _, target, *mode in mounts} == parts
    assert all(f"{volume}:{target}" in DECLARED["api"]["volumes"] for volume, target, *_ in mounts)
    assert name in DECLARED["api"]["depends_on"]


def test_it_fits_in_6_gb_on_loopback_with_pinned_images_and_no_fixed_names():
    assert DECLARED.keys() == {HOST, *SERVICES, "api", "elasticsearch", "kibana", "prometheus"}
    assert sum(megabytes(service["mem_limit"]) for service in DECLARED.values()) <= 6144
    for name, service in DECLARED.items():
        assert "container_name" not in service
        assert name == HOST or service["healthcheck"]["test"]
        assert all(re.fullmatch(r"127\.0\.0\.1:\$\{\w+:-\d+\}:\d+", port) for port in service.get("ports", ()))
    for name in ("elasticsearch", "kibana", "prometheus"):
        assert re.search(r":v?\d+\.\d+\.\d+$", DECLARED[name]["image"])


def test_the_stores_have_room_to_start_and_every_up_rebuilds_both_images():
    for name, least_mb in (("kibana", 2048), ("elasticsearch", 1536), ("prometheus", 256)):
        assert megabytes(DECLARED[name]["mem_limit"]) >= least_mb
    assert DECLARED["kibana"]["depends_on"] == {"elasticsearch": {"condition": "service_healthy"}}
    built = {name: service.get("pull_policy") for name, service in DECLARED.items() if "build" in service}
    assert built == {HOST: "build", "api": "build"}


class Project:
    def __init__(self):
        self.name = f"warroom-test-{secrets.token_hex(3)}"
        self.label = {"label": f"com.docker.compose.project={self.name}"}

    def __call__(self, *arguments):
        files = ("--file", "docker-compose.yml", "--file", "tests/compose.override.yml")
        free_ports = dict.fromkeys(("WARROOM_PORT", "ELASTICSEARCH_PORT", "PROMETHEUS_PORT"), "0")
        done = subprocess.run(
            ["docker", "compose", "--project-name", self.name, *files, *arguments],
            cwd=REPOSITORY,
            env=os.environ | free_ports | {"WARROOM_TOKEN": "", "DD_API_KEY": "", "DD_APP_KEY": ""},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    def url(self, service, port):
        return f"http://{self('port', service, str(port)).strip()}"


@pytest.fixture
def compose():
    project = Project()
    yield project
    print(project("logs", "--tail", "40", "api"))
    project("down", "--volumes", "--timeout", "5")
    subprocess.run(["docker", "rmi", "--no-prune", f"{project.name}-stack", f"{project.name}-api"], capture_output=True)


def eventually(look):
    deadline = time.monotonic() + 120
    while not (seen := look()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return seen


@pytest.mark.docker
@pytest.mark.needs("warroom-test/elasticsearch", "warroom-test/prometheus")
@pytest.mark.timeout(1200)
def test_a_leak_is_alerted_found_and_repaired_and_down_leaves_nothing(compose):
    engine = docker.from_env()
    for _ in range(2):
        compose("up", "--wait", "--wait-timeout", "600")
    api = httpx.Client(base_url=compose.url("api", 7860), timeout=180)
    prometheus = httpx.Client(base_url=compose.url("prometheus", 9090), timeout=60)
    store = Elasticsearch(compose.url("elasticsearch", 9200), request_timeout=60)

    def series(query):
        found = prometheus.get("/api/v1/query", params={"query": query}).json()["data"]["result"]
        return [each["metric"] for each in found]

    def firing():
        return {(each["alertname"], each["service"]) for each in series('ALERTS{alertstate="firing",severity="page"}')}

    def step(action):
        observation = api.post("/step", json={"action": action}).raise_for_status().json()["observation"]
        assert observation["error"] is None
        return observation["output"]

    def payments():
        return set(compose("ps", "--quiet", "payments").split())

    eventually(lambda: series("warroom_stack_connections") and not firing())
    api.post("/standing/inject", json={"fault": "db_connection_leak", "seed": 1}).raise_for_status()
    eventually(lambda: ("HighErrorRate", "payments") in firing())
    query = {"bool": {"filter": [{"term": {"service.name": "payments"}}, {"match": {"message": "PoolExhausted"}}]}}
    hits = eventually(lambda: store.search(index="warroom-logs-*", query=query)["hits"]["hits"])
    assert "no free connection to db" in hits[0]["_source"]["message"]

    before = payments()
    assert "127.0.0.1:8301" in step({"action_type": "shell", "service": "payments", "command": "ps ax"})
    oldest = [line.split("|")[3].strip() for line in step("changes payments").splitlines() if "| deploy" in line][-1]
    step(f"rollback payments {oldest}")
    step("scale payments 2")
    assert len(payments() - before) == len(payments()) == 2
    assert {engine.containers.get(each).attrs["Config"]["Image"] for each in payments()} == {f"{compose.name}-stack"}
    eventually(lambda: series('up{instance="payments-2"} == 1'))
    eventually(lambda: not firing())
    assert api.get("/grade?finish=true").json()["recovered"]

    assert api.post("/standing/heal").json()["healthy"]
    assert len(payments()) == 1
    compose("restart", "payments")
    assert chaos.heal(str(api.base_url))["healthy"]
    assert api.post("/reset", headers={"X-Session-Id": "another"}).status_code == 200
    assert api.get("/standing").json()["healthy"]

    assert "<title>Warroom" in api.get("/").text
    start = {"task": "fault:cache_down", "standing": True}
    seat = {"X-Drill-Key": api.post("/drills/start", json=start).raise_for_status().json()["key"]}
    for line in ("restart cache", "done cache_down"):
        assert api.post("/drills/room/act", json={"action": line}, headers=seat).json() == {"error": None}
    assert eventually(lambda: api.get("/drills/past").json()["drills"])[0]["recovered"]

    # Killed, the API removes nothing: the labels alone must make `down` do it.
    api.post("/reset", json={"task_id": "easy_0"}).raise_for_status()
    step("rollback payments")
    step("scale auth 2")
    compose("kill", "api")
    compose("down")
    assert not engine.containers.list(all=True, filters={"name": compose.name})
    assert not engine.networks.list(filters=compose.label)
    compose("down", "--volumes")
    assert not engine.volumes.list(filters=compose.label)
