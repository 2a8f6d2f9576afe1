"""Shipping and searching, on the stand-in image or on the Elasticsearch that WARROOM_TEST_ELASTIC names."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import ssl
import subprocess
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import docker
import httpx
import pytest

from tests.support.observability_parts import (
    AWKWARD_SEARCHES,
    REAL_ELASTICSEARCH,
    Caller,
    eventually,
    free_port,
    loopback,
)
from warroom.harness.targets.shop.topology import TOPOLOGY
from warroom.observability.log_store import LogStore
from warroom.observability.logs import parse_lines
from warroom.observability.providers import open_providers
from warroom.observability.search import ProviderError
from warroom.observability.settings import Settings
from warroom.observability.spool import Segment

IMAGE = "warroom-test/elasticsearch"
OUTAGE_S = 30
PRODUCT = {"X-Elastic-Product": "Elasticsearch"}

pytestmark = [pytest.mark.timeout(600), *([] if REAL_ELASTICSEARCH else [pytest.mark.docker, pytest.mark.needs(IMAGE)])]


class Store:
    """The log store, and a proxy before it that a test can make misbehave."""

    def __init__(self, url, container):
        self.http = httpx.Client(base_url=url, timeout=60)
        self.container, self.cut_off = container, False

    def __call__(self, request):
        headers = {name: request.headers[name] for name in ("content-type", "accept") if name in request.headers}
        with contextlib.suppress(httpx.TransportError):
            if not self.cut_off:
                return self.http.request(
                    request.method, request.url.raw_path.decode(), headers=headers, content=request.content
                )
        return None

    def await_health(self):
        def healthy():
            if self.container:
                self.container.reload()
                assert self.container.status != "exited", self.container.logs(tail=30).decode()
            return self.http.get("_cluster/health?wait_for_status=yellow&timeout=5s").is_success

        eventually(healthy, 300)

    @contextlib.contextmanager
    def stopped(self):
        """The stand-in is killed. A user's own server is only cut off."""
        self.cut_off = not self.container
        if self.container:
            self.container.kill()
        try:
            yield
        finally:
            self.cut_off = False
            if self.container:
                self.container.start()
            self.await_health()

    def documents(self, stem):
        self.http.post(f"{stem}*/_refresh")
        hits = self.http.post(f"{stem}*/_search", json={"size": 10_000}).json()["hits"]["hits"]
        assert len(hits) < 10_000
        return [hit["_source"] for hit in hits]

    def indices(self, stem):
        return sorted(self.http.get(f"{stem}*").json())


@pytest.fixture(scope="module")
def store():
    if REAL_ELASTICSEARCH:
        yield Store(REAL_ELASTICSEARCH, None)
        return
    engine, port = docker.from_env(version="auto"), free_port()
    container = engine.containers.run(IMAGE, detach=True, ports={9200: ("127.0.0.1", port)}, mem_limit="1g")
    try:
        store = Store(f"http://127.0.0.1:{port}", container)
        store.await_health()
        yield store
    finally:
        container.remove(force=True)


@pytest.fixture
def stem(store):
    """How the names of this test's indices begin."""
    yield (stem := f"test-{secrets.token_hex(4)}")
    for name in store.indices(stem):
        store.http.delete(name)
    store.http.delete(f"_index_template/{stem}-warroom")


@pytest.fixture
def settings(store, stem):
    with loopback(store) as url:
        yield {"ELASTICSEARCH_URL": url, "ELASTICSEARCH_LOG_INDEX": f"{stem}-*"}


def shipped(api):
    status = api.get("/api/observability/status")
    return status["ok"] and not status["shipping"]["waiting_bytes"] and status["shipping"]


def test_an_outage_in_mid_incident_loses_and_repeats_no_line(store, stem, settings, server):
    with tempfile.TemporaryDirectory() as stacks, contextlib.ExitStack() as files:
        os.chmod(stacks, 0o755)
        api = Caller(server("--max-sessions", "1", env=settings | {"WARROOM_STACKS": stacks}))
        (folder,) = Path(stacks).iterdir()
        api.post("/reset", task_id="easy_0", seed=1)
        assert api.get("/api/logs", service="payments", level="error")["logs"]
        logs = {path.stem: files.enter_context(path.open("rb")) for path in folder.glob("var/log/*.log")}
        api.post("/step", action_type="noop")
        with store.stopped():
            back_at = time.monotonic() + OUTAGE_S
            for service in ("cache", "db", "payments"):
                assert not api.post("/step", action_type="restart_service", service=service)["observation"]["error"]
            refusal = api.ask("/api/logs")
            assert (refusal.status_code, "Elasticsearch" in refusal.text) == (502, True)
            assert api.get("/api/observability/status")["shipping"]["waiting_bytes"] > 0
            assert api.get("/grade", finish="true")["status"] == "graded"
            eventually(lambda: not folder.exists())
            # Not even the server lasts through the outage.
            server.process.send_signal(signal.SIGINT)
            server.process.wait(60)
            api = Caller(server(env=settings))
            time.sleep(max(0, back_at - time.monotonic()))
        shipping = eventually(lambda: shipped(api))
        assert (shipping["lost_bytes"], shipping["refused_lines"]) == (0, 0)
        written = {name: list(parse_lines(file.read().split(b"\n"), name, "")) for name, file in logs.items()}

    documents = store.documents(stem)
    assert {name.partition("-")[0] for name in written} == {each["service.name"] for each in documents}
    assert "warroom-stack-" not in json.dumps(documents)

    def marks(lines):
        return Counter((each["@timestamp"], each.get("span.id"), each["message"][:12]) for each in lines)

    requests = [datetime.fromisoformat(each["@timestamp"]) for each in documents if each["service.name"] == "gateway"]
    last_request = max(requests) - timedelta(milliseconds=1)  # Postgres cuts its times to milliseconds.
    for name, lines in written.items():
        stored = [each for each in documents if each["service.node.name"] == name]
        assert marks(stored) == marks(lines[: len(stored)]), name
        # All that is left is what Postgres said as its stack was thrown away, which was after the last request.
        for line in lines[len(stored) :]:
            assert name in ("db", "replica") and datetime.fromisoformat(line["@timestamp"]) >= last_request, line


def test_429s_and_lost_replies_lose_and_repeat_no_line(store, stem, tmp_path):
    error = {"type": "es_rejected_execution_exception", "reason": "rejected execution"}
    busy = httpx.Response(429, json={"error": error, "status": 429}, headers=PRODUCT)

    def half_rejected(request):
        lines = request.content.splitlines(keepends=True)
        half = len(lines) // 4 * 2
        taken = store(httpx.Request("PUT", request.url, headers=request.headers, content=b"".join(lines[:half])))
        rejected = [{"create": json.loads(line)["create"] | {"status": 429, "error": error}} for line in lines[half::2]]
        return httpx.Response(200, json={"errors": True, "items": taken.json()["items"] + rejected}, headers=PRODUCT)

    def reply_lost(request):
        store(request)

    troubles = [lambda _: busy, lambda _: busy, *[half_rejected] * 5, reply_lost, reply_lost]

    def troubled(request):
        return (troubles.pop(0) if troubles and request.url.path == "/_bulk" else store)(request)

    async def ship(url):
        settings = Settings(elasticsearch_url=url, elasticsearch_log_index=f"{stem}-*", warroom_data=tmp_path)
        async with contextlib.AsyncExitStack() as running, asyncio.timeout(120):
            shipper = open_providers(settings, TOPOLOGY, running).shipper
            shipper.spool.add("s", {"db": b"".join(b"line %d\n" % (number // 2) for number in range(1000))})
            while not await shipper.catch_up(60):
                pass
            return shipper.spool.waiting()

    with loopback(troubled) as url:
        assert asyncio.run(ship(url)) == {}
    assert not troubles
    assert Counter(each["message"] for each in store.documents(stem)) == {f"line {n}": 2 for n in range(500)}


def test_searches_stay_in_their_stack_and_service_under_a_user_s_own_field_names(store, stem, settings, server):
    now = datetime.now(UTC).isoformat()
    for name in ("checkout", "Billing"):
        own = {"ts": now, "app": {"name": name}, "msg": "card declined", "severity": "ERROR"}
        store.http.post(f"{stem}-own/_doc?refresh=true", json=own).raise_for_status()
    names = {"TIMESTAMP": "ts", "SERVICE": "app.name", "MESSAGE": "msg", "LEVEL": "severity"}
    url = server(env=settings | {f"ELASTICSEARCH_{field}_FIELD": name for field, name in names.items()})
    leaky, other = Caller(url), Caller(url, "other")
    seeded = leaky.post("/api/demo/seed-logs")
    assert sum(each.get("labels.stack") == seeded["stack"] for each in store.documents(stem)) == seeded["lines"]
    other.post("/reset", task_id="shell_easy")

    answer = leaky.get("/api/logs", service="payments", level="error")
    assert (answer["source"], answer["note"]) == ("elasticsearch", None)
    assert {(each["service.name"], each["log.level"]) for each in answer["logs"]} == {("payments", "error")}
    error = answer["logs"][0]
    assert error in leaky.get("/api/logs", query=error["message"], limit=1000)["logs"]
    assert error in leaky.get("/api/logs", query=error["trace.id"])["logs"]
    assert other.get("/api/logs", query=error["trace.id"])["logs"] == []
    assert other.get("/api/logs", service="payments", level="error")["logs"] == []
    (theirs,) = other.get("/api/logs", service="Billing", query="DECLINED", level="error")["logs"]
    assert theirs == {"@timestamp": now, "service.name": "Billing", "message": "card declined", "log.level": "ERROR"}

    for text in [*AWKWARD_SEARCHES, '"started"]']:
        found = other.get("/api/logs", service="auth", query=text)
        assert {(each["service.name"], each["labels.stack"]) for each in found["logs"]} <= {("auth", found["stack"])}
    assert [each["message"] for each in found["logs"]] == ["started"]

    (trace,) = other.get("/api/apm", service="gateway", query="POST /payments 201", limit=1)["traces"]
    assert {"gateway", "auth", "payments", "db"} <= {span["service"].partition("-")[0] for span in trace["spans"]}
    mapping = store.http.get(f"{stem}-warroom-*/_mapping/field/app.name,msg").json().popitem()[1]["mappings"]
    assert [each["mapping"].popitem()[1]["type"] for _, each in sorted(mapping.items())] == ["keyword", "text"]


def on_store(work, **settings):
    async def run():
        async with contextlib.AsyncExitStack() as running:
            running.push_async_callback((store := LogStore(Settings(**settings))).close)
            return await work(store)

    return asyncio.run(run())


def test_retention_deletes_old_hours_then_the_oldest_of_too_many_and_nothing_else(store, stem, settings):
    settings = {name.lower(): value for name, value in settings.items()}
    store.http.put(f"{stem}-2001.01.01.00").raise_for_status()
    store.http.put(f"{stem}-warroom-2001-kept").raise_for_status()
    hours = [datetime.now(UTC) - timedelta(hours=age) for age in (30, 2, 1, 0)]
    noise = "".join(f"{secrets.token_hex(500)}\n" for _ in range(1500))

    async def fill(log_store):
        await log_store.prepare()
        await log_store.write(Segment("n", "s", at, {"db": noise if at is hours[1] else "x"}) for at in hours)
        await log_store.expire()

    def left():
        return [name.removeprefix(f"{stem}-") for name in store.indices(stem)]

    users, own = ["2001.01.01.00", "warroom-2001-kept"], [f"warroom-{at:%Y.%m.%d.%H}" for at in hours]
    on_store(fill, **settings)
    assert left() == users + own[1:]
    # The store measures an index's size only now and then.
    eventually(lambda: on_store(LogStore.expire, elasticsearch_retention_mb=1, **settings) or left() == users + own[2:])


@pytest.mark.parametrize("may_monitor", [True, False])
def test_serverless_takes_lines_and_deletes_old_hours_if_the_key_may_list_them(store, stem, tmp_path, may_monitor):
    def refusal(status, kind, reason):
        error = {"type": kind, "reason": reason}
        return httpx.Response(
            status, json={"error": error | {"root_cause": [error]}, "status": status}, headers=PRODUCT
        )

    def serverless(request):
        path = request.url.path
        if path.startswith("/_index_template") and (given := json.loads(request.content)["template"].get("settings")):
            reason = f"Settings {list(given)} are not available when running in serverless mode"
            return refusal(400, "illegal_argument_exception", reason)
        if "/_stats" in path:
            return refusal(410, "api_not_available_exception", "not available when running in serverless mode")
        if path.startswith("/_cat/indices"):
            if not may_monitor:
                return refusal(403, "security_exception", "action [cluster:monitor/state] is unauthorized")
            assert dict(request.url.params) == {"h": "index,dataset.size", "bytes": "b", "format": "json"}
            rows = [{"index": name, "dataset.size": str(600 << 20)} for name in store.indices(stem)]
            return httpx.Response(200, json=rows, headers=PRODUCT)
        return store(request)

    async def ship(url):
        settings = Settings(elasticsearch_url=url, elasticsearch_log_index=f"{stem}-*", warroom_data=tmp_path)
        async with contextlib.AsyncExitStack() as running:
            providers = open_providers(settings, TOPOLOGY, running)
            providers.shipper.spool.add("s", {"db": b"a line\n"})
            assert await providers.shipper.catch_up(120)
            return (await providers.status())["shipping"]

    too_old, too_much, kept = (
        f"{stem}-warroom-{datetime.now(UTC) - timedelta(hours=age):%Y.%m.%d.%H}" for age in (30, 3, 2)
    )
    for name in (too_old, too_much, kept):
        store.http.put(name).raise_for_status()
    with loopback(serverless) as url:
        shipping = asyncio.run(ship(url))
    assert [each["message"] for each in store.documents(stem)] == ["a line"]
    assert store.indices(stem)[:-1] == ([kept] if may_monitor else [too_old, too_much, kept])
    assert shipping["ok"] if may_monitor else "old logs are not being deleted" in shipping["problem"]


def test_tls_is_verified_and_credentials_are_sent(store, stem, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*making.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)

    def guarded(request):
        if request.headers.get("authorization") in ("ApiKey a2V5", "Basic bWU6cMOkc3M6QA=="):
            return store(request)
        return httpx.Response(401, json={"error": {"type": "security_exception"}, "status": 401}, headers=PRODUCT)

    with loopback(guarded, tls) as url:

        def check(**more):
            more |= {"url": url, "log_index": f"{stem}-*"}
            on_store(LogStore.check, **{f"elasticsearch_{name}": value for name, value in more.items()})

        check(api_key="a2V5", ca_certs=certificate)
        check(username="me", password="päss:@", verify_tls=False)
        with pytest.raises(ProviderError, match="CERTIFICATE_VERIFY_FAILED"):
            check(api_key="a2V5")
        with pytest.raises(ProviderError, match="401"):
            check(api_key="d3Jvbmc=", ca_certs=certificate)
