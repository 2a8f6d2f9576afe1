"""Log files, their rotation, the spool, the settings, and /api with no provider set."""

import asyncio
import contextlib
import json
import os
import re
from pathlib import Path

import httpx
import pytest
from fastapi import FastAPI

from tests.support.observability_parts import AWKWARD_SEARCHES, Caller
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server import telemetry
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused
from warroom.observability import log_folder
from warroom.observability.log_folder import LogFolder
from warroom.observability.logs import parse_line, read_logs
from warroom.observability.settings import Settings
from warroom.observability.spool import Spool
from warroom.observability.traces import waterfall

EARLIER = "2030-01-01T00:00:00.000000Z"


@pytest.fixture(autouse=True)
def no_settings(monkeypatch):
    for name in Settings.model_fields:
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("line", "at", "level", "message"),
    [
        (
            "2030-02-03 04:05:06.789 UTC [7] app@pay FATAL:  too many",
            "04:05:06.789000",
            "error",
            "app@pay FATAL:  too many",
        ),
        ("7:M 03 Feb 2030 04:05:06.789 # low on memory", "04:05:06.789000", "warning", "low on memory"),
        ("2030/02/03 04:05:06 [crit] 7#7: *3 connect() failed", "04:05:06.000000", "error", "connect() failed"),
        ('{"@timestamp":1896321906.789,"log.level":"error","message":"502"}', "04:05:06.789000", "error", "502"),
    ],
)
def test_each_program_s_lines_become_ecs(line, at, level, message):
    document = parse_line(line.encode(), "db", EARLIER)
    assert (document["@timestamp"], document["log.level"], document["message"]) == (f"2030-02-03T{at}Z", level, message)


@pytest.mark.parametrize(
    "line",
    [
        '{"message": "x", "@timestamp": 5}',
        '{"message": "x", "@timestamp": 1e300}',
        '{"message": "x", "@timestamp": "soon"}',
        '{"message": "x", "@timestamp": "2030-01-01T00:00:00"}',
        '{"message": {"a": 1}}',
        '{"message": "x", "log.level": []}',
        '{"message": "x", "span.id": "1"}',
    ],
)
def test_a_line_that_only_looks_like_ecs_is_plain_text(line, tmp_path):
    (tmp_path / "db.log").write_text(f"9999-99-99 99:99:99.999 UTC [1] LOG:  first\n{line}\n")
    documents = read_logs(tmp_path)
    assert [each["message"] for each in documents] == ["LOG:  first", line]
    assert waterfall(documents, "edge") == ""


@pytest.fixture
def followed(tmp_path):
    """A log folder, and all that it has handed on."""
    folder, handed = LogFolder(), {}
    folder.open(tmp_path)
    folder.follow(lambda texts: handed.update({name: handed.get(name, b"") + texts[name] for name in texts}))
    yield folder, handed
    folder.close()


def test_rotation_bounds_a_file_and_hands_on_each_line_once(followed, tmp_path):
    folder, handed = followed
    written = b"".join(b"%09d %s\n" % (number, b"x" * 90) for number in range(70_000))
    with (tmp_path / "auth-1.log").open("ab", buffering=0) as log:
        for start in range(0, len(written), 300_007):  # Which ends in mid-line.
            log.write(written[start : start + 300_007])
            folder.after_tick()
            assert log.seek(0, 2) < log_folder.ROTATE_BYTES
    assert handed == {"auth-1": written}
    kept = (tmp_path / "auth-1.log").read_bytes()
    assert len(kept) > log_folder.KEEP_BYTES - 101
    assert written.endswith(b"\n" + kept)


def test_an_emptied_file_is_followed_and_the_last_words_are_handed_on(followed, tmp_path):
    folder, handed = followed
    (tmp_path / "db.log").write_text("a long first line\n")
    folder.after_tick()
    (tmp_path / "db.log").write_text("second\nlast")
    folder.close()
    assert handed == {"db": b"a long first line\nsecond\nlast"}


def test_links_pipes_and_hidden_files_are_neither_read_nor_cut(followed, tmp_path):
    folder, handed = followed
    (tmp_path / "elsewhere").mkdir()
    (other := tmp_path / "elsewhere" / "big").write_bytes(b"line\n" * log_folder.ROTATE_BYTES)
    (tmp_path / "link.log").symlink_to(other)
    os.mkfifo(tmp_path / "pipe.log")
    (tmp_path / ".network").write_text("the harness's own\n")
    folder.after_tick()
    assert (handed, folder.recent(), other.stat().st_size) == ({}, {}, 5 * log_folder.ROTATE_BYTES)


def test_a_full_spool_drops_its_oldest_and_counts_them(tmp_path):
    spool = Spool(tmp_path, max_bytes=3500)
    for number in range(5):
        spool.add("s", {"db": b"%d" % number * 1000})
    assert [spool.read(path).texts["db"][0] for path in spool.waiting()] == ["2", "3", "4"]
    assert 2000 < spool.lost_bytes < 2400


def test_equal_lines_get_ids_of_their_own_and_keep_them(tmp_path):
    Spool(tmp_path).add("s", {"db": b"same\nsame\n\xff\n", "cache": b"same\n"})
    (tmp_path / "0.v1.json").touch()
    (tmp_path / "1.v2.json").write_text("of a later Warroom")
    damaged, sound = Spool(tmp_path).waiting()
    assert Spool(tmp_path).read(damaged) is None
    first, again = (dict(Spool(tmp_path).read(sound).documents()) for _ in range(2))
    assert len(first) == 4
    assert first == again


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ELASTICSEARCH_URL", "localhost:9200"),
        ("ELASTICSEARCH_VERIFY_TLS", "perhaps"),
        ("ELASTICSEARCH_USERNAME", "alone"),
        ("ELASTICSEARCH_CA_CERTS", __file__),
        ("ELASTICSEARCH_LOG_INDEX", "Logs/x"),
        ("DD_API_KEY", "secret with spaces"),
        ("DD_SITE", "not a site"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    with pytest.raises(Refused, match=name) as refusal:
        telemetry.read_settings()
    assert value not in str(refusal.value)


def test_the_example_file_has_every_setting_and_changes_nothing_as_it_is(monkeypatch):
    example = dict(re.findall(r"(?m)^(\w+)=(.*)$", (Path(__file__).parents[2] / ".env.example").read_text()))
    assert {name.upper() for name in Settings.model_fields} <= example.keys()
    unset = Settings()
    for name, value in example.items():
        monkeypatch.setenv(name, value)
    assert Settings() == unset


def test_api_reads_the_caller_s_own_stack(server):
    url = server()
    leaky, other = Caller(url, "a"), Caller(url, "b")
    nothing = leaky.get("/api/logs")
    assert (nothing["source"], nothing["logs"], "/reset" in nothing["note"]) == ("stack", [], True)
    leaky.post("/reset", task_id="easy_0", seed=987654321)
    other.post("/reset", task_id="shell_easy")

    errors = leaky.get("/api/logs", service="Payments", level="error")["logs"]
    assert {(each["service.name"], each["log.level"]) for each in errors} == {("payments", "error")}
    assert errors == sorted(errors, key=lambda each: each["@timestamp"], reverse=True)
    assert other.get("/api/logs", service="payments", level="error")["logs"] == []
    assert len(leaky.get("/api/logs", limit=3)["logs"]) == 3
    assert leaky.get("/api/logs", service="postgres", query="READY connections")["logs"]
    for text in AWKWARD_SEARCHES:
        assert {each["service.name"] for each in leaky.get("/api/logs", service="auth", query=text)["logs"]} <= {"auth"}

    seen = leaky.post("/step", action_type="noop")["observation"]
    (series,) = leaky.get("/api/metrics", service="edge", query="error_rate")["series"]
    edge = next(each for each in seen["services_status"] if each["name"] == "edge")
    assert series["points"][-1][1] == pytest.approx(edge["error_rate"], abs=0.001)
    assert series["points"][-1][1] > 0

    (trace,) = other.get("/api/apm", service="gateway", query="POST /payments 201", limit=1)["traces"]
    assert {"gateway", "auth", "payments", "db"} <= {span["service"].partition("-")[0] for span in trace["spans"]}
    assert [span["depth"] for span in trace["spans"]].count(0) == 1

    said = json.dumps([leaky.get(f"/api/{route}", limit=1000) for route in ("logs", "metrics", "apm")])
    said += json.dumps(leaky.get("/api/logs", query="ready") | leaky.get("/api/observability/status"))
    assert not re.findall("easy_0|987654321|db_connection_leak|warroom-stack-", said)

    for wrong in ({"service": "nope"}, {"level": "loud"}, {"limit": 0}, {"minutes": "x"}, {"query": "x" * 501}):
        refusal = leaky.ask("/api/logs", **wrong)
        assert (refusal.status_code, next(iter(wrong)) in refusal.text) == (422, True)

    leaky.get("/grade", finish="true")
    assert leaky.get("/api/logs", service="payments", level="error")["logs"], "the logs outlast their stack"

    seeded = Caller(url).post("/api/demo/seed-logs")
    found = Caller(url).get("/api/logs", level="error")
    assert (found["stack"], bool(found["logs"]), seeded["lines"] > 100) == (seeded["stack"], True, True)


def test_a_call_goes_into_the_history_and_a_real_stack_s_logs_rotate(runtime, monkeypatch):
    monkeypatch.setattr(log_folder, "ROTATE_BYTES", 20_000)
    monkeypatch.setattr(log_folder, "KEEP_BYTES", 10_000)

    async def play():
        app, sessions = FastAPI(), Sessions(SHOP, SHOP.pool(runtime), 900)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")
        async with telemetry.mount(app, sessions), contextlib.aclosing(client), contextlib.AsyncExitStack() as ending:
            ending.push_async_callback(sessions.pool.close)
            session = sessions.named(httpx.Request("GET", "http://127.0.0.1"), keep=True)
            await session.reset({"task_id": "shell_easy"})
            for _ in range(12):
                await session.step("noop")
            folder = session.episode.target.stack.files.path("/var/log")
            assert max(path.stat().st_size for path in folder.iterdir()) < 20_000
            assert all("span.id" in json.loads(line) for line in (folder / "gateway-1.log").read_text().splitlines())
            assert (folder / "edge.log").read_bytes().startswith(b'{"@timestamp"')
            await client.get("/api/logs", params={"query": "pool", "service": "db"})
            await session.grade()
            await client.get("/api/metrics")
            return session.history.lookups

    assert asyncio.run(play()) == [{"route": "/api/logs", "after_step": 12, "query": "pool", "service": "db"}]
