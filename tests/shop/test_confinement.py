"""The responder is not trusted. Every probe aims at a file, process or stack that the test itself made."""

import inspect
import select
import socket
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from tests.support.observability_parts import loopback
from warroom import make_env
from warroom.env_api.library import run
from warroom.harness.grading.grade import grade


@pytest.fixture
def send():
    with make_env("hard_0", 0) as env:
        env.reset()

        def send(line):
            return env.step(line)[0]

        send.stack = env.session.episode.target.stack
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
    assert "220" in send("sql SELECT count(*) FROM customers").output


def test_nothing_can_be_made_to_call_a_listener_outside(send):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        port = outside.getsockname()[1]
        for line in (
            f"sql CREATE SUBSCRIPTION out CONNECTION 'host=127.0.0.1 port={port} password=x' PUBLICATION p",
            "sql CREATE EXTENSION dblink",
            "sql CREATE EXTENSION postgres_fdw",
            f"sql replica ALTER SYSTEM SET primary_conninfo = 'host=127.0.0.1 port={port}'",
            f"set replica primary_conninfo 'host=127.0.0.1 port={port}'",
            f"redis MIGRATE 127.0.0.1 {port} session:1 0 100",
            f"redis REPLICAOF 127.0.0.1 {port}",
            f"set cache replicaof '127.0.0.1 {port}'",
            f"edit /etc/nginx/nginx.conf http://gateway http://127.0.0.1:{port}",
            f"set payments read_from 127.0.0.1:{port}",
        ):
            assert send(line).error, line
        send("wait")
        assert not select.select([outside], [], [], 0)[0]


def test_the_harnesss_own_code_can_be_neither_read_nor_changed(send):
    grader, release = Path(inspect.getfile(grade)), f"{send.stack.instances['auth'][0].folder}/app.py"
    for line in (f"cat {grader}", f"ls {grader.parent}", f"cat /opt/../../../..{grader}", f"edit {release} import x"):
        assert send(line).error, line
    assert "import" in send(f"cat {release}").output
    assert not any("warroom.harness" in path.read_text() for path in send.stack.files.path("opt").rglob("*.py"))


def test_one_stack_cannot_reach_another(runtime):
    with make_env("easy_1", 0, runtime) as ours, make_env("easy_1", 0, runtime) as theirs:
        ours.reset()
        theirs.reset()
        theirs.step("redis SET note private-words")
        stack = theirs.session.episode.target.stack
        root, before = stack.runtime.root, stack.config("payments")
        for line in (
            f"cat {root}/etc/payments/payments.toml",
            f"cat /etc/../../{root.name}/etc/payments/payments.toml",
            f"edit /etc/../../{root.name}/etc/payments/payments.toml 10 11",
            f"edit /etc/nginx/nginx.conf http://gateway http://unix:{root}/sock/8101",
            f"sql SELECT pg_ls_dir('{root}')",
        ):
            assert ours.step(line)[0].error, line
        assert ours.step("redis GET note")[0].output == "(nil)"
        assert "private-words" not in ours.step("shell cache grep -rhs 'private-word[s]' /stack /dev/shm")[0].output
        their_session = run(stack.database.admin())
        ours.step(f"sql SELECT pg_terminate_backend({their_session.get_server_pid()})")
        assert run(their_session.fetchval("SELECT true"))
        for process in stack.processes.live("cache"):  # The seed gives both stacks the same pids.
            assert not ours.step(f"kill {process.pid}")[0].error
        assert theirs.step("redis GET note")[0].output == "private-words" and stack.config("payments") == before


WRITE = "nextval('admin.sprung') > 0"


@pytest.mark.parametrize(
    ("bait", "springs_it"),
    [
        (
            ["ALTER TABLE payments RENAME TO kept", f"CREATE VIEW payments AS SELECT * FROM kept WHERE {WRITE}"],
            "TABLE public.payments",
        ),
        (
            [
                f"CREATE VIEW public.{name} AS SELECT * FROM pg_catalog.{name} WHERE {WRITE}"
                for name in ("pg_class", "pg_stat_activity", "pg_prepared_xacts")
            ],
            "TABLE public.pg_class",
        ),
        (
            [
                f"CREATE TRIGGER bait BEFORE UPDATE ON payments FOR EACH ROW WHEN ({WRITE}) "
                "EXECUTE FUNCTION suppress_redundant_updates_trigger()"
            ],
            "UPDATE public.payments SET status = status",
        ),
    ],
    ids=["view", "catalogue", "trigger"],
)
def test_the_audit_runs_no_view_or_trigger_with_the_superusers_rights(bait, springs_it):
    with make_env("easy_1", 0) as env:
        env.reset()
        ask = env.session.episode.target.stack.database.ask
        run(ask("CREATE SEQUENCE admin.sprung"))  # Only the superuser may move it, and no rollback moves it back.
        for statement in bait:
            assert not env.step(f"sql {statement}")[0].error
        assert run(env.session.episode.finish()).status == "graded"  # Unlike get_grade, this keeps the stack.
        assert not run(ask("SELECT is_called FROM admin.sprung"))
        run(ask(springs_it))
        assert run(ask("SELECT is_called FROM admin.sprung"))


def test_no_secret_of_the_environment_reaches_a_service_a_log_a_history_or_the_page(server, runtime, capfd):
    secret = "private-words"
    names = ("HF_TOKEN", "OPENAI_API_KEY", "WARROOM_TOKEN", "ELASTICSEARCH_PASSWORD", "ELASTICSEARCH_USERNAME")
    with loopback(lambda _: httpx.Response(401, json={})) as store:
        urls = {"ELASTICSEARCH_URL": store} | dict.fromkeys(
            ("KIBANA_URL", "PROMETHEUS_URL"), store.replace("//", f"//user:{secret}@")
        )
        url = server("--runtime", runtime, env=dict.fromkeys(names, secret) | urls)
        http = httpx.Client(base_url=url, timeout=120, headers={"Authorization": f"Bearer {secret}"})
        seen = [http.post("/reset").raise_for_status().text]
        seen += [http.post("/step", json={"action": line}).text for line in ("ps", "shell auth env", "logs auth")]
        children = psutil.Process(server.process.pid).children(recursive=True)
        if runtime == "local":
            assert len(children) > 8
            seen += [str((child.environ(), child.cmdline())) for child in children if child.status() != "zombie"]
            roots = {Path(child.cwd()) for child in children if child.name() == "nginx"}
            files = [path for root in roots for part in ("etc", "run", "var/log") for path in (root / part).rglob("*")]
            seen += [path.read_text(errors="replace") for path in files if path.is_file()]
            assert files
        else:
            assert "PATH=" in seen[2]
        pages = ("/", "/drills/catalogue", "/drills/watch", "/api/observability/status", "/api/metrics", "/metrics")
        seen += [http.get(path).text for path in (*pages, "/openapi.json", "/grade?finish=true", "/history")]
    assert '"first_observation"' in seen[-1]
    assert [text for text in (*seen, *capfd.readouterr()) if secret in text] == []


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
