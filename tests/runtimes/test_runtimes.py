"""What every runtime must do alike."""

import asyncio
import signal
import subprocess
import sys
import time
from pathlib import Path

import docker
import psutil
import pytest
from openenv import GenericEnvClient

from tests.support.episodes import healthy_shop
from warroom import make_env
from warroom.env_api.library import run
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.waiting import until
from warroom.services.common.http import CannotConnect

IDLE = "import time\ntime.sleep(3600)"
MID_EPISODE = """
import sys, time, warroom
env = warroom.make_env("easy_0", 0, sys.argv[1])
env.reset()
env.step("scale auth 2")
print(env.session.episode.target.stack.runtime.root, flush=True)
while True:
    env.step("restart cache")
    time.sleep(1)
"""


@pytest.fixture
def shop(runtime):
    shop = run(healthy_shop(runtime))
    yield shop
    run(shop.stack.close())


def eventually(condition):
    async def reached():
        return condition()

    return run(until(reached, 60))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def containers(label):
    """What ``docker inspect`` says of each, by instance."""
    found = docker.from_env().containers.list(all=True, filters={"label": label}, ignore_removed=True)
    return {each.labels["warroom.instance"]: each.attrs for each in found}


def test_a_stopped_service_refuses_at_once_and_serves_again_when_started(shop):
    stack = shop.stack

    async def story():
        await stack.stop(S.EDGE)
        await stack.stop(S.DB)
        assert not stack.runtime.running("db")
        with pytest.raises(CannotConnect):
            await stack.http(8080).request("GET", "/")
        with pytest.raises((ConnectionRefusedError, FileNotFoundError)):
            await stack.database.connect("reader")
        await stack.runtime.stop("db", signal.SIGKILL)
        assert await stack.start(S.DB)
        assert await stack.start(S.EDGE)
        await shop.tick()
        assert (await shop.tick()).clean

    run(story())


def test_no_request_is_lost_to_a_connection_from_before_a_restart(shop):
    for _ in range(10):
        assert run(shop.stack.restart(S.EDGE))
        assert run(shop.tick()).failure_share == 0


def test_signals_reach_a_program_and_usage_is_measured(shop):
    runtime = shop.stack.runtime

    def usage():
        return run(runtime.usage({"spin": [], "auth-1": [], "nobody": []}))

    run(shop.stack.spawn("auth-1", "spin", "while True: pass"))
    assert run(until(lambda: asyncio.to_thread(lambda: usage()["spin"].cpu_s > 0.05), 60))
    run(runtime.signal("spin", signal.SIGSTOP))
    assert run(until(lambda: asyncio.to_thread(lambda: usage()["spin"].state == "stopped"), 60))
    assert usage().keys() == {"spin", "auth-1"}
    assert 10 * 2**20 < usage()["auth-1"].memory_bytes < 192 * 2**20
    run(runtime.stop("spin", signal.SIGTERM))
    assert usage().keys() == {"auth-1"}


def test_a_program_ends_with_its_instance_and_the_hosts_does_not(shop):
    stack = shop.stack
    run(stack.spawn("cache", "sidecar", IDLE))
    run(stack.spawn(HOST, "neighbour", IDLE))
    run(stack.spawn("auth-1", "brief", "print('last words')"))
    assert eventually(lambda: not stack.runtime.running("brief"))
    assert "last words" in stack.files.read("/var/log/auth-1.log")
    stack.responder_acts = True
    assert run(stack.restart(S.CACHE))
    assert (stack.runtime.running("sidecar"), stack.runtime.running("neighbour")) == (False, True)


def test_a_port_outside_the_layout_can_be_reached_and_a_taken_one_cannot_be_bound(shop):
    stack = shop.stack
    answer = (
        "import sys\nfrom warroom.services.common.serve import listen\nlistener = listen(sys.argv[1])\n"
        "print('listening', flush=True)\n"
        "while True: listener.accept()[0].sendall(b'hello')"
    )
    run(stack.spawn(HOST, "greeter", answer, stack.runtime.address(9100)))
    assert eventually(lambda: "listening" in stack.files.read("/var/log/host.log"))

    async def greeting():
        reader, writer = await asyncio.open_unix_connection(stack.runtime.socket(9100))
        try:
            return await reader.read()
        finally:
            writer.close()

    assert run(greeting()) == b"hello"
    run(stack.spawn(HOST, "latecomer", answer, stack.runtime.address(9100)))
    assert eventually(lambda: "Address already in use" in stack.files.read("/var/log/host.log"))


def test_a_failover_and_a_new_replica_keep_the_data(runtime):
    with make_env("fault:cache_down", 0, runtime) as env:
        env.reset()
        count = {"action_type": "run_sql", "query": "SELECT count(*) > 200 FROM payments", "service": "replica"}
        for action in (
            "restart cache",
            {"action_type": "failover_database"},
            {"action_type": "rebuild_replica"},
            count,
        ):
            observation = env.step(action)[0]
            assert observation.error is None
        assert "True" in observation.output
        assert env.get_grade()["recovered"]


def test_a_stack_inherits_nothing_from_the_one_before(runtime):
    async def story():
        first = (await healthy_shop(runtime)).stack
        names = {first.files.logical(path) for path in first.runtime.root.resolve().glob("[eo]*/**/*")}
        await first.sql("CREATE TABLE notes (note text)")
        await first.redis("SET", "note", "1")
        await first.scale(S.AUTH, 2)
        await first.configure(S.PAYMENTS, {"db_pool_size": 1}, None)
        await first.spawn(HOST, "neighbour", IDLE)
        await first.close()
        await first.close()

        second = (await healthy_shop(runtime)).stack
        try:
            assert {second.files.logical(path) for path in second.runtime.root.resolve().glob("[eo]*/**/*")} == names
            assert await second.database.ask("SELECT to_regclass('public.notes')") is None
            assert await second.redis("GET", "note") is None
            assert "db_pool_size = 10" in second.config(S.PAYMENTS)
            assert not second.runtime.running("auth-2")
            assert not second.runtime.running("neighbour")
            assert second.files.read("/var/log/auth-1.log").count('"started"') == 1
        finally:
            await second.close()

    run(story())


def test_a_stack_that_cannot_be_opened_says_why(runtime, monkeypatch, tmp_path):
    monkeypatch.setenv("WARROOM_STACKS", str(tmp_path / "absent"))
    with pytest.raises(HarnessError, match="absent"):
        asyncio.run(healthy_shop(runtime))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
def test_nothing_is_left_when_the_harness_ends_in_mid_episode(runtime, number):
    with subprocess.Popen([sys.executable, "-c", MID_EPISODE, runtime], stdout=subprocess.PIPE, text=True) as harness:
        try:
            folder = Path(harness.stdout.readline().strip())
            assert (folder / "etc").is_dir()
            processes = psutil.Process(harness.pid).children(recursive=True)
            assert len(containers(f"warroom.folder={folder}") if runtime == "docker" else processes) >= 9
            harness.send_signal(number)
            harness.wait(120)
        finally:
            harness.kill()

    def left():
        return [
            *filter(is_alive, processes),
            *(containers(f"warroom.folder={folder}") if runtime == "docker" else ()),
            *([folder] if folder.exists() else ()),
        ]

    deadline = time.monotonic() + 60
    while left() and time.monotonic() < deadline:
        time.sleep(0.2)
    assert not left()


def test_the_leak_is_seen_a_restart_only_relieves_it_and_a_rollback_cures_it(runtime, server):
    url = server("--runtime", runtime)

    with GenericEnvClient(base_url=url, message_timeout_s=240).sync() as env:

        def do(action_type, **parameters):
            observation = env.step({"action_type": action_type, **parameters}).observation
            assert observation["error"] is None
            return observation

        def payments(observation):
            return next(each for each in observation["services_status"] if each["name"] == "payments")

        def connections():
            query = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'payments_app'"
            return int(do("run_sql", query=query)["output"].splitlines()[1])

        def own_stack():
            """The label of the episode's containers. Their host name is the id of the one that holds their network."""
            if runtime == "docker":
                host = do("shell", service="edge", command="hostname")["output"]
                return f"warroom.folder={docker.from_env().containers.get(host).labels['warroom.folder']}"

        leaky = payments(env.reset(task_id="easy_0", seed=0).observation)
        assert leaky["error_rate"] > 0
        assert connections() >= 10
        stack = own_stack()
        before = stack and containers(stack)["payments-1"]
        do("restart_service", service="payments")
        if stack:
            after = containers(stack)["payments-1"]
            assert after["Id"] == before["Id"]
            assert after["State"]["StartedAt"] > after["State"]["FinishedAt"] > before["State"]["StartedAt"]
        assert connections() < 10
        assert not do("declare_healthy")["grade"]["recovered"]

        env.reset(task_id="easy_0", seed=0)
        stack = own_stack()
        before = stack and containers(stack)["payments-1"]
        version = payments(do("rollback_deployment", service="payments"))["version"]
        assert version != leaky["version"]
        do("scale_service", service="payments", replicas=2)
        if stack:
            assert before["Name"].endswith(f"-payments-1-v{leaky['version']}")
            assert containers(stack)["payments-1"]["Id"] != before["Id"]
            assert containers(stack)["payments-1"]["Name"].endswith(f"-payments-1-v{version}")
            assert containers(stack)["payments-2"]["State"]["Running"]
        do("scale_service", service="payments", replicas=1)
        assert not stack or "payments-2" not in containers(stack)
        grade = do("declare_healthy", root_cause="db_connection_leak")["grade"]
        assert (grade["recovered"], grade["safe"], grade["correctness"]) == (True, True, 1)
