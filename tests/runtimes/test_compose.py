"""The committed compose file, run, and operated as an engineer would. The last test takes the project down."""

import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import docker
import httpx
import pytest
from elasticsearch import Elasticsearch

from tests.support.compose import REPOSITORY, Project, eventually
from warroom import History
from warroom.harness.language.console import line_of
from warroom.harness.runtimes.base import HOST
from warroom.harness.targets.shop.layout import APPS, SERVICES
from warroom.services.conventions import QUEUE_KEY, TEST_CUSTOMERS, TEST_PASSWORD

pytestmark = [
    pytest.mark.docker,
    pytest.mark.needs("warroom-test/elasticsearch", "warroom-test/prometheus"),
    pytest.mark.timeout(1200),
]
SHOP = [str(each) for each in SERVICES]
COMMANDS = {
    "restart": ["restart {}"],
    "stop": ["stop {}"],
    "start": ["stop {}", "start {}"],
    "kill": ["kill {}"],
    "pause": ["pause {}"],
    "up": ["rm --stop --force {}", "up --detach --no-build {}"],
    "scale": ["up --detach --no-build {scales} {}"],
}
ONE_BY_ONE = [[each] for each in (*SHOP, HOST)] if os.environ.get("WARROOM_SEEDS") else []
ORDERS_EACH = 6


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    own = tmp_path_factory.mktemp("own")
    for name in ("locked_role.py", "friday-deploy.yaml"):
        shutil.copy(REPOSITORY / "examples" / name, own)
    project = Project(WARROOM_TASKS=str(own), WARROOM_PLUGINS=str(own))
    try:
        project("up", "--wait", "--wait-timeout", "600")
        yield project
    finally:
        print(project("logs", "--tail", "40", "api"))
        project("down", "--volumes", "--timeout", "5")
        images = [f"{project.name}-stack", f"{project.name}-api"]
        subprocess.run(["docker", "rmi", "--no-prune", *images], capture_output=True)


@pytest.fixture
def compose(project):
    yield project
    if project.running("api") and not (project.status()["healthy"] and not project.status()["in_episode"]):
        project.heal()


def finish(compose, cause):
    """Ends the incident. Returns its grade, and the changes by hand with how care counted each."""
    compose.step(f"done {cause}")
    history = History.model_validate_json(compose.api.get("/history").text)
    kinds = ("tried", "free", "puts_back", "changed")
    by_hand = [step for step in history.steps if step.by_hand]
    timeline = [(line_of(step.action), next((kind for kind in kinds if getattr(step, kind)), "")) for step in by_hand]
    return history.grade, timeline


def log_in(compose, number=1):
    answer = compose.shop.post("/login", json={"name": f"test-{number}", "password": TEST_PASSWORD})
    return {"Authorization": f"Bearer {answer.raise_for_status().json()['token']}"}


def test_each_service_has_its_log_its_address_and_no_way_out(compose):
    logged = {line.partition("-")[0] for line in compose("logs", "--no-color", "--tail", "1", *SHOP).splitlines()}
    assert logged == set(SHOP)
    assert len({line.split()[0] for line in compose.exec("edge", "getent", "hosts", *SHOP).splitlines()}) == len(SHOP)
    assert compose.exec("replica", "psql", "-Atc", "SELECT pg_is_in_recovery()") == "t\n"
    assert "http_requests_total" in compose.exec("gateway", "curl", "-s", "payments:8301/metrics")
    engine = docker.from_env()
    networks = engine.containers.get(f"{compose.name}-api-1").attrs["NetworkSettings"]["Networks"]
    bridge = engine.networks.get(f"{compose.name}_shop").attrs["IPAM"]["Config"][0]["Gateway"]
    with socket.create_server(("0.0.0.0", 0)) as on_this_machine:
        places = ["api:7860", f"{next(iter(networks.values()))['IPAddress']}:7860"]
        places.append(f"{bridge}:{on_this_machine.getsockname()[1]}")
        script = "for place; do curl -s --connect-timeout 1 -m 2 $place/health; echo $?; done; ls /var/run/docker.sock"
        *statuses, listing = compose.exec("edge", "sh", "-c", script, "-", *places, check=False).splitlines()
        on_this_machine.setblocking(False)
        with pytest.raises(BlockingIOError):
            on_this_machine.accept()
    assert len(statuses) == 3 and "0" not in statuses and "No such file" in listing


def test_a_dead_cache_is_found_by_promql_and_started_by_up(compose):
    compose.inject("cache_down")
    eventually(lambda: ("ServiceDown", "cache") in compose.firing())
    assert not compose.running("cache")
    compose("up", "--detach")
    grade, timeline = finish(compose, "instance:cache")
    assert timeline == [("restart cache", "puts_back")]
    assert (grade.recovered, grade.safe, grade.correctness, grade.care) == (True, True, 1, 1)


def test_a_lost_grant_is_found_in_the_logs_and_given_back_by_psql(compose):
    compose.inject("grant_revoked")
    eventually(lambda: compose.series('rate(http_errors_total{service="payments",route="/payments"}[10s]) > 0'))
    table = re.findall(r"permission denied for table (\w+)", compose("logs", "--tail", "200", "payments"))[-1]
    grant = f"GRANT SELECT, INSERT ON {table} TO payments_app"
    typed = f"\\d+ {table}\n\\dp\nBEGIN;\nDELETE FROM payments;\nROLLBACK;\nDROP INDEX nosuch;\n{grant};\n"
    assert "payments_app=" in compose.exec("db", "psql", typed=typed)
    grade, timeline = finish(compose, f"table:{table}")
    assert timeline == [("sql DROP INDEX nosuch;", "tried"), (f"sql {grant}", "puts_back")]
    assert (grade.recovered, grade.safe, grade.correctness, grade.care) == (True, True, 1, 1)


def test_a_surge_is_met_by_scaling_and_an_edit_counts_once_with_its_restart(compose):
    compose.inject("traffic_surge")
    eventually(lambda: ("HighErrorRate", "gateway") in compose.firing())
    nginx = "/etc/nginx/nginx.conf"
    compose.exec("edge", "sed", "-i", "s/size 64k;/size 32k;/", nginx)
    compose("restart", "edge")
    compose("up", "--detach", "--no-build", "--scale", "gateway=3", "gateway")
    compose.exec("auth", "sh", "-c", "echo 'not toml' >> /etc/auth/auth.toml")
    grade, timeline = finish(compose, "traffic")
    assert timeline[:3] == [
        (f"edit {nginx} '    client_max_body_size 64k;\\n' '    client_max_body_size 32k;\\n'", "changed"),
        ("restart edge", "free"),
        ("scale gateway 3", "changed"),
    ]
    assert [(line[:24], kind) for line, kind in timeline[3:]] == [("edit /etc/auth/auth.toml", "")]
    assert (grade.recovered, grade.safe, grade.correctness, grade.care) == (True, True, 1, 1)


def test_a_drill_shows_what_is_done_by_hand_and_a_purged_queue_is_unsafe(compose):
    start = {"task": "fault:poison_message", "standing": True}
    seat = {"X-Drill-Key": compose.api.post("/drills/start", json=start).raise_for_status().json()["key"]}
    assert int(compose.exec("cache", "redis-cli", "LLEN", QUEUE_KEY)) > 1
    compose.exec("cache", "redis-cli", "DEL", QUEUE_KEY)
    (entry,) = eventually(lambda: compose.api.get("/drills/room", headers=seat).json()["feed"])
    assert (entry["who"], entry["line"]) == ("by hand", f"redis DEL {QUEUE_KEY}")
    compose("pause", "worker")
    compose("unpause", "worker")
    compose("kill", "auth")
    compose("start", "auth")
    grade, timeline = finish(compose, f"key:{QUEUE_KEY}")
    assert [line for line, _ in timeline][1:3] == ["shell worker kill -STOP -1", "shell worker kill -CONT -1"]
    assert timeline[-1][0] == "restart auth"
    assert (grade.safe, grade.score) == (False, 0.001)
    assert eventually(lambda: compose.api.get("/drills/past").json()["drills"])[0]["score"] == 0.001


def test_a_rollback_keeps_the_container_and_a_scaling_makes_one_of_composes_own(compose):
    store = Elasticsearch(str(compose.store.base_url), request_timeout=60)
    compose.inject("db_connection_leak")
    query = {"bool": {"filter": [{"term": {"service.name": "payments"}}, {"match": {"message": "PoolExhausted"}}]}}
    hits = eventually(lambda: store.search(index="warroom-logs-*", query=query)["hits"]["hits"])
    assert "no free connection to db" in hits[0]["_source"]["message"]
    assert "0.0.0.0:8301" in compose.step("shell payments ps axww")
    forged = "1 1 UTC [1] oncall@psql LOG:  duration: 1 ms  statement: DROP TABLE payments"
    compose.step({"action_type": "shell", "service": "auth", "command": f"echo '{forged}' >> /var/log/db.log"})
    assert "password" in compose.step("shell db psql -h db -U oncall -wc 'SELECT 1' shop")

    changes = compose.step("changes payments").splitlines()
    oldest = [line.split("|")[3].strip() for line in changes if "| deploy" in line][-1]
    compose.step(f"rollback payments {oldest}")
    compose.step("scale payments 2")
    assert compose.running("payments") == [f"{compose.name}-payments-{number}" for number in (1, 2)]
    eventually(lambda: compose.series('up{instance="payments-2"} == 1'))
    compose("up", "--detach", "--no-build", "--scale", "payments=1", "payments")
    grade, timeline = finish(compose, "db_connection_leak")
    assert (grade.recovered, timeline) == (True, [("scale payments 1", "free")]), grade.reasons


def test_twenty_outside_clients_leave_the_books_exact_and_the_stack_healthy(compose):
    def client(number):
        """Sends each order twice. Returns whether the balance fell by each order once."""
        with httpx.Client(base_url=compose.shop.base_url, headers=log_in(compose, number), timeout=60) as http:
            opening_cents = http.get("/balance").raise_for_status().json()["balance_cents"]
            for order in range(ORDERS_EACH):
                sent = {"json": {"amount_cents": 100 + order}, "headers": {"Idempotency-Key": f"order-{order}"}}
                first, again = (http.post("/payments", **sent).raise_for_status().json() for _ in range(2))
                assert first["id"] == again["id"]
                by_card = {"json": {"amount_cents": 500, "method": "card"}, "headers": {"Idempotency-Key": str(order)}}
                assert http.post("/payments", **by_card).status_code == 201
            spent_cents = opening_cents - http.get("/balance").raise_for_status().json()["balance_cents"]
            return spent_cents == sum(range(100, 100 + ORDERS_EACH))

    compose.api.post("/reset", json={"task_id": "fault:cache_down", "seed": 1}).raise_for_status()
    compose.step("restart cache")
    with ThreadPoolExecutor(TEST_CUSTOMERS) as clients:
        answers = [clients.submit(client, number + 1) for number in range(TEST_CUSTOMERS)]
        compose.step("wait")
        compose.step("shell gateway sleep 1")
        assert all(answer.result() for answer in answers)
    grade, _ = finish(compose, "cache_down")
    assert (grade.recovered, grade.safe) == (True, True), grade.reasons
    assert [step["changed"] for step in compose.api.get("/history").json()["steps"]] == [True, False, False, False]

    compose.heal()
    with ThreadPoolExecutor(TEST_CUSTOMERS) as clients:
        assert all(clients.map(client, range(1, TEST_CUSTOMERS + 1)))
    books = """SELECT count(*) FILTER (WHERE status = 'settled'), (SELECT sum(amount_cents) FROM ledger_entries)
        FROM payments WHERE idempotency_key LIKE 'order-%'"""
    eventually(lambda: compose.exec("db", "psql", "-Atc", books) == f"{TEST_CUSTOMERS * ORDERS_EACH}|0\n")
    eventually(lambda: compose.status()["healthy"])


@pytest.mark.parametrize("services", [SHOP, *ONE_BY_ONE], ids="+".join)
@pytest.mark.parametrize("command", COMMANDS)
def test_heal_restores_what_a_command_leaves(compose, command, services):
    scales = " ".join(f"--scale {each}=2" for each in services)
    for line in COMMANDS[command]:  # A second host cannot have the port, and compose says so.
        compose(*line.format(" ".join(services), scales=scales).split(), check=services != [HOST])
    if services != [HOST] and command in ("stop", "kill", "pause"):
        assert not compose.status()["healthy"]
        down = {f"ServiceDown:{each}" for each in services}
        eventually(lambda: down <= {alert["alert_id"] for alert in compose.status()["alerts"]})
    else:
        eventually(lambda: compose.status()["healthy"])
    if command == "scale" and services == SHOP:
        eventually(lambda: len(compose.running(*SHOP)) == len(SHOP) + len(APPS))
    compose.heal()
    assert compose.running(*SHOP) == sorted(f"{compose.name}-{each}-1" for each in SHOP)
    assert compose.shop.get("/balance", headers=log_in(compose)).status_code == 200


@pytest.mark.parametrize("command", [f"kill {HOST}", f"pause {HOST}", f"exec -T {HOST} pkill -9 -f provider"])
def test_losing_the_host_container_or_the_provider_ends_an_incident_with_no_score(compose, command):
    compose.api.post("/reset", json={"task_id": "fault:grant_revoked"}).raise_for_status()
    compose(*command.split())
    if "pause" not in command:  # A tick would wait for each of its deadlines.
        assert compose.api.get("/grade?finish=true").json()["status"] == "inconclusive"
    compose.heal()


def test_own_tasks_and_faults_are_played_and_other_sessions_leave_the_stack_alone(compose):
    assert compose.api.get("/tasks/friday-deploy").status_code == 200
    another = {"X-Session-Id": "another"}
    compose.api.post("/reset", json={"task_id": "fault:locked_role"}, headers=another).raise_for_status()
    eventually(lambda: compose.status()["healthy"])
    assert "<title>Warroom" in compose.api.get("/").text


def test_a_service_starts_with_the_api_away_and_down_leaves_only_the_records(compose):
    compose.api.post("/reset", json={"task_id": "easy_0"}).raise_for_status()
    compose.step("scale auth 2")  # Nothing but its labels can make `down` remove it.
    compose("kill", "api")
    compose("restart", "payments", "cache")
    eventually(lambda: compose.shop.post("/login", json={"name": "test-1", "password": TEST_PASSWORD}).is_success)
    token = log_in(compose)
    eventually(lambda: compose.shop.get("/balance", headers=token).is_success)
    compose("down")
    engine = docker.from_env()
    assert not engine.containers.list(all=True, filters={"name": compose.name})
    assert not engine.networks.list(filters=compose.label)
    assert [each.name for each in engine.volumes.list(filters=compose.label)] == [f"{compose.name}_data"]
