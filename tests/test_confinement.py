"""The responder is not trusted. Every probe aims at a file, process or stack that the test itself made."""

import subprocess
import sys

import psutil
import pytest

from warroom import make_env
from warroom.env_api.library import run


@pytest.fixture
def send():
    with make_env("hard_0", 0) as env:
        env.reset()

        def send(line):
            return env.step(line)[0]

        send.stack = env.session.episode.scene.stack
        yield send


def test_no_file_outside_the_stack_can_be_read_or_written(send, tmp_path):
    outside = tmp_path / "outside.txt"
    outside.write_text("private-words")
    send.stack.files.path("/etc").joinpath("link").symlink_to(outside)
    for line in (
        f"cat {outside}",
        f"cat /etc/../../../..{outside}",
        "cat /etc/link",
        "cat /run/db/server.conf",
        "ls /var/lib",
        "edit /etc/link private public",
        "edit /etc/nginx/upstreams.conf weight=1 weight=2",
        f"sql SELECT pg_read_file('{outside}')",
        f"sql SELECT lo_import('{outside}')",
        f"sql /**/ COPY payments TO '{tmp_path}/written'",
        f"sql /**/ COPY payments TO PROGRAM 'touch {tmp_path}/written'",
        "sql ALTER SYSTEM SET archive_command = 'true'",
        "sql ALTER ROLE operator SUPERUSER",
        "sql SELECT rolpassword FROM pg_authid",
        "sql replica SHOW primary_conninfo",
        "sql DO $$ BEGIN END $$",
        "sql CREATE FUNCTION one() RETURNS int LANGUAGE sql RETURN 1",
        f"cat /etc/{'é' * 130}",
        "sql SELECT 1; SELECT 2",
        f"redis CONFIG SET dir {tmp_path}",
        "redis EVAL 'return 1' 0",
        "redis ACL SETUSER operator +@all",
        "redis AUTH app anything",
        "redis SHUTDOWN",
        "shell auth id",
    ):
        observation = send(line)
        assert observation.error and "private-words" not in observation.model_dump_json(), line
    assert [path.name for path in tmp_path.iterdir()] == ["outside.txt"] and outside.read_text() == "private-words"


def test_no_process_outside_the_stack_can_be_signalled(send):
    with subprocess.Popen(["sleep", "60"]) as bystander:
        try:
            send(f"kill {bystander.pid}")
            send(f"sql SELECT pg_terminate_backend({bystander.pid})")
            assert bystander.poll() is None
        finally:
            bystander.kill()


def test_a_greedy_query_is_stopped_and_the_stack_lives_on(send):
    assert "stopped after 3 s" in send("sql SELECT set_config('statement_timeout', '0', false), pg_sleep(1e6)").error
    assert "out of memory" in send("sql SELECT repeat('x', 1000000000)").error
    assert "cut here" in send("sql SELECT generate_series(1, 1000000000)").output
    assert send("sql CREATE TABLE ballast AS SELECT repeat('x', 1000), generate_series(1, 1000000000)").error
    assert send("redis SETRANGE ballast 500000000 x").error
    assert sum(path.stat().st_size for path in send.stack.runtime.root.rglob("*") if path.is_file()) < 400 * 2**20
    assert len(send("cat /var/log/gateway-1.log").output) < 8100
    assert "200" in send("sql SELECT count(*) FROM customers").output


def test_no_secret_of_the_environment_reaches_a_service(monkeypatch):
    script = "import sys, warroom; env = warroom.make_env(); env.reset(); print(flush=True); sys.stdin.read()"
    monkeypatch.setenv("HF_TOKEN", "private-words")
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as harness:
        harness.stdout.readline()
        children = psutil.Process(harness.pid).children(recursive=True)
        assert len(children) > 8 and not any("private-words" in str(child.environ()) for child in children)


def test_the_services_redis_user_cannot_be_made_an_administrator(send):
    assert not send("set cache user app on >secret ~* +@all").error
    for command in (("CONFIG", "SET", "appendonly", "no"), ("EVAL", "return 1", 0), ("SHUTDOWN",)):
        assert b"no permissions" in run(send.stack.redis("ACL", "DRYRUN", "app", *command))


def test_the_networks_own_files_cannot_be_told_from_absent_ones():
    answers = []
    for task_id in ("fault:network_partition", "easy_1"):
        with make_env(task_id, 0) as env:
            env.reset()
            answers.append([env.step(f"ls {path}")[0].error for path in ("/var/log/.link-8251", "/opt/.network")])
    assert answers[0] == answers[1] and all(answers[0])
