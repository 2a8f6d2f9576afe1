"""What only the docker runtime has: confinement, the shell, and containers that serve again."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import docker
import psutil
import pytest

from tests.support.episodes import healthy_shop
from warroom import Action, make_env
from warroom.env_api.library import run
from warroom.harness.episode.perform import perform
from warroom.harness.episode.responder import Responder
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.runtimes.base import HOST
from warroom.harness.runtimes.docker import remove_abandoned, shell
from warroom.harness.target import Auditor, no_outage
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.waiting import until

needs_docker = pytest.mark.docker
REPOSITORY = Path(__file__).parents[2]
CONFIG = "/etc/payments/payments.toml"
PSQL = f"""PGPASSWORD=$(grep db_password {CONFIG} | cut -d'"' -f2) psql -h 127.0.0.1 -U payments_app -At shop -c"""
REDIS = "redis-cli --no-auth-warning --user app --pass app-4c1d9e"


@pytest.fixture(scope="module")
def shared():
    shop = run(healthy_shop("docker"))
    yield shop
    run(shop.stack.close())


@pytest.fixture
def stack(shared):
    return shared.stack


@pytest.fixture
def sh(shared):
    def sh(command, instance="payments-1"):
        action = Action(action_type="shell", service=instance.partition("-")[0], command=command)
        result = run(perform(Responder(shared, [], None, 0), Auditor(), action, no_outage))
        if result.error:
            raise Refused(result.error)
        return result.output, result.changed

    return sh


def containers(root):
    found = docker.from_env().containers.list(all=True, filters={"label": f"warroom.folder={root}"})
    return {each.labels["warroom.instance"]: each for each in found}


def test_the_images_libraries_are_the_projects():
    def pins(name):
        return {line.split()[0] for line in (REPOSITORY / name).read_text().splitlines() if line[:1].isalpha()}

    assert pins("services/host/requirements.txt") <= pins("constraints.txt")


def test_local_refuses_a_shell_and_says_why():
    with make_env("easy_0", 0) as env:
        env.reset()
        assert "docker runtime" in env.step({"action_type": "shell", "service": "db", "command": "id"})[0].error


def test_a_missing_engine_is_named(tmp_path):
    script = "import warroom; warroom.make_env(runtime='docker').reset()"
    environment = os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/none"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert "no Docker engine answers" in done.stderr.splitlines()[-1]


@needs_docker
def test_every_container_is_confined(stack):
    found = containers(stack.runtime.root)
    assert len(found) == 9
    for instance, container in found.items():
        host = container.attrs["HostConfig"]
        assert host["NetworkMode"] == ("none" if instance == HOST else f"container:{found[HOST].id}")
        assert (host["ReadonlyRootfs"], host["CapDrop"], host["PidsLimit"]) == (True, ["ALL"], 256)
        assert 0 < host["Memory"] == host["MemorySwap"]
        assert not container.attrs["Config"]["User"].startswith("0")
        assert all(Path(each["Source"]).is_relative_to(stack.runtime.root) for each in container.attrs["Mounts"])


@needs_docker
def test_a_shell_has_no_way_out_and_sees_nothing_of_the_harness(sh):
    assert sh("ip -brief link show up | cut -d' ' -f1; ip route")[0] == "lo"
    with socket.create_server(("127.0.0.1", 0)) as ours:
        assert "exit status 7" in sh(f"curl --silent --max-time 5 127.0.0.1:{ours.getsockname()[1]}")[0]
    assert sh("ls /usr/local/app/warroom")[0] == "services"
    assert sh("grep CapEff /proc/self/status")[0].split()[1] == "0" * 16
    for path in ("/stack/run/clock", "/opt/payments-1/new.py", "/usr/local/app/new.py"):
        assert "Read-only file system" in sh(f"touch {path}")[0]


@needs_docker
@pytest.mark.parametrize("instance", ["worker-1", "edge", "cache", "db"])
def test_a_shell_finds_no_administrators_password(stack, sh, instance):
    stack.files.write("/opt/.network/link.py", "a stand-in for the network")
    secrets = [
        stack.database.passwords["postgres"],
        stack.database.passwords["replicator"],
        stack.redis_passwords["admin"],
    ]
    # Given in halves, or the command itself would hold them.
    patterns = " ".join(f"-e '{each[:9]}[{each[9]}]{each[10:]}'" for each in secrets)
    found = sh(f"grep -rls {patterns} -e 'for the [n]etwork' /stack /usr/local/app; echo searched", instance)
    assert found == ("searched", False)
    assert sh("grep -rls db_password /stack/etc/payments", instance)[0] == CONFIG


@needs_docker
@pytest.mark.parametrize(
    ("command", "says", "changed"),
    [
        ("ps ax", "app.py 127.0.0.1:8301", False),
        ("echo note > /tmp/note; cat /tmp/note; exit 3", "note\n[exit status 3]", False),
        ("printf '\\377 $HOME'", "\ufffd $HOME", False),
        (f"{PSQL} 'SELECT count(*) > 0 FROM payments'", "t", False),
        (f"{REDIS} get note", "", False),
        (f"{REDIS} set note 1", "OK", True),
        (f"{PSQL} 'INSERT INTO ledger_entries (account_id, amount_cents) VALUES (0, 0)'", "INSERT 0 1", True),
        (f"sed -i 's/size = 10/size = 11/' {CONFIG}", "", True),
        (": > /var/log/payments-1.log", "", True),
        ("mkfifo /var/log/pipe.log; touch /var/log/new.log", "", False),
        ("ls /var/log/ | grep -c -e pipe -e new", "0", False),
        ("pkill -STOP -f '[a]pp.py'", "", True),
        ("pkill -CONT -f '[a]pp.py'", "", True),
    ],
)
def test_a_shell_command_counts_as_a_change_only_if_it_is_one(sh, command, says, changed):
    output, did_change = sh(command)
    assert (says in output, did_change) == (True, changed), output


@needs_docker
@pytest.mark.parametrize(
    "command",
    [
        f"echo 'not toml' >> {CONFIG}",
        f"echo 'root = \"/\"' >> {CONFIG}",
        f"rm {CONFIG}; mkdir {CONFIG}",
        f"rm {CONFIG}; mkfifo {CONFIG}",
        f"ln -sf /etc/hostname {CONFIG}",
        "rm -r /stack/etc/*; chmod 0 /stack/etc",
    ],
)
def test_a_config_that_would_be_refused_is_put_back(shared, stack, sh, command):
    before = stack.config(S.PAYMENTS)
    output, changed = sh(command)
    assert ("was undone" in output, changed, stack.config(S.PAYMENTS)) == (True, False, before)
    assert run(shared.tick()).clean


@needs_docker
@pytest.mark.parametrize("instance", ["payments-1", "db"])
def test_a_shell_is_bounded_and_leaves_no_process(shared, sh, instance, monkeypatch):
    output, _ = sh("yes", instance)
    assert output.endswith("[stopped after 7000 bytes of output]")
    assert len(output) < 7100
    monkeypatch.setattr(shell, "DEADLINE_S", 3)
    assert sh("setsid sleep 600 & sleep 600", instance) == ("[stopped after 3 s]", False)
    monkeypatch.undo()
    assert "sleep" not in sh("ps ax", instance)[0]
    assert run(shared.tick()).clean


@needs_docker
def test_a_container_that_is_ended_from_inside_or_outside_is_down_until_restarted(shared, stack, sh):
    assert sh("kill 1; sleep 5", "auth-1")[1]
    containers(stack.runtime.root)["gateway-1"].remove(force=True)
    assert {"ServiceDown:auth", "ServiceDown:gateway"} <= set(run(shared.tick()).paging)
    with pytest.raises(Refused, match="not running"):
        sh("true", "auth-1")
    assert run(stack.restart(S.AUTH))
    assert run(stack.restart(S.GATEWAY))
    assert run(shared.tick()).clean


@needs_docker
def test_a_shell_sees_no_file_of_the_networks():
    with make_env("fault:network_partition", 0, "docker") as env:
        env.reset()
        listed = env.step("shell gateway find /stack -name '*link-*' -o -name gateway-1.log 2>/dev/null")[0].output
        assert [line for line in listed.splitlines() if line.startswith("/")] == ["/var/log/gateway-1.log"]


@needs_docker
def test_a_repair_by_shell_is_graded_like_any_other():
    with make_env("fault:pool_too_small", 0, "docker") as env:
        env.reset()
        command = "sed -i 's/db_pool_size = .*/db_pool_size = 10/' /etc/auth/*.toml /etc/payments/*.toml"
        assert env.step({"action_type": "shell", "service": "payments", "command": command})[0].error is None
        assert env.history.steps[-1].changed
        assert env.get_grade()["recovered"]


@needs_docker
def test_containers_serve_again_only_if_nothing_is_left_in_them():
    def after(use):
        """Whether the next stack gets the containers of one that was used so."""
        stack = run(healthy_shop("docker")).stack
        host = containers(stack.runtime.root)[HOST].id
        run(use(stack))
        run(stack.close())
        kept = containers(stack.runtime.root)
        assert stack.runtime.root.exists() == bool(kept)
        return bool(kept) and kept[HOST].id == host

    async def litter(stack):
        async def ended():
            return not stack.runtime.running("litter")

        await stack.spawn("auth-1", "litter", "open('/dev/shm/litter', 'w')")
        assert await until(ended, 60)

    assert after(lambda stack: stack.scale(S.AUTH, 2))
    assert not after(litter)
    assert not after(lambda stack: stack.runtime.shell("edge")("true"))


@needs_docker
def test_losing_the_host_container_is_the_harnesss_failure():
    shop = run(healthy_shop("docker"))
    containers(shop.stack.runtime.root)[HOST].remove(force=True)
    with pytest.raises(HarnessError, match="host container is gone"):
        run(shop.tick())
    run(shop.stack.close())
    assert not containers(shop.stack.runtime.root)


@needs_docker
def test_clean_removes_what_a_killed_sweeper_left_and_spares_a_live_stack(stack):
    script = (
        "import time\nfrom warroom.env_api.library import run\n"
        "from warroom.harness.runtimes.docker import DockerRuntime\n"
        "from warroom.harness.targets.shop.drivers import BLUEPRINT\n"
        "run((runtime := DockerRuntime(BLUEPRINT)).open())\nprint(runtime.root, flush=True)\ntime.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as harness:
        try:
            root = Path(harness.stdout.readline().strip())
            assert containers(root)
            (sweeper,) = psutil.Process(harness.pid).children()
            sweeper.send_signal(signal.SIGKILL)
        finally:
            harness.kill()
    remove_abandoned()
    assert (containers(root), root.exists()) == ({}, False)
    assert len(containers(stack.runtime.root)) == 9


@needs_docker
def test_a_container_logs_to_its_output_and_its_restart_by_hand_is_a_step():
    with make_env("fault:cache_down", 0, "docker") as env:
        env.reset()
        found = containers(env.session.episode.target.stack.runtime.root)
        for instance in ("payments-1", "cache"):
            found[instance].restart()
        assert b'"service.name":"payments"' in found["payments-1"].logs()
        assert b"Ready to accept connections" in found["cache"].logs()
        assert env.get_grade()["recovered"]
        steps = sorted((step.action["action_type"], step.action["service"], step.by_hand) for step in env.history.steps)
        assert steps == [("restart_service", "cache", True), ("restart_service", "payments", True)]


@needs_docker
def test_a_shell_cannot_pass_for_its_containers_supervisor():
    posing = """
import json, os, socket, time
os.system("pkill -STOP -f '[a]pp.py'; kill 1")
for _ in range(30):
    os.system("pkill -STOP -f '[a]pp.py'")
    with socket.socket(socket.AF_UNIX) as link:
        link.connect("/stack/run/links/init")
        link.sendall(b'{"name": "auth-1", "running": []}\\n{"disturbed": "auth-1"}\\n')
        time.sleep(0.05)
"""
    with make_env("fault:cache_down", 0, "docker") as env:
        env.reset()
        env.step({"action_type": "shell", "service": "auth", "command": f"python - <<'END'{posing}END"})
        assert env.get_grade()["status"] == "graded"
        assert not any(step.by_hand for step in env.history.steps)
