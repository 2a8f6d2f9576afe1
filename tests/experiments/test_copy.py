"""A copy does what the user's file says, touches nothing of the original, and leaves nothing."""

import asyncio
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.applications import PYTHON, SERVER, remains_of, write_compose
from warroom import Refused
from warroom.agents.experiments.untested import untested
from warroom.command import load_dotenv
from warroom.faults.containers.kinds import read_fault
from warroom.harness.runtimes.docker import engine
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import Command, Settings
from warroom.harness.targets.compose.steady import SteadyState
from warroom.harness.targets.compose.workload import Workload

pytestmark = pytest.mark.docker

CALL = """
import socket, sys, time
started = time.monotonic()
try:
    connection = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=1.5)
    connection.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
    print(connection.recv(12).decode()[9:], "slow" if time.monotonic() - started > 0.7 else "")
except OSError as error:
    print(type(error).__name__)
"""
UDP_ECHO = "import socket; s = socket.socket(type=2); s.bind(('', 9))\nwhile 1: s.sendto(*s.recvfrom(99))"
UDP_CALL = "import socket; s = socket.socket(type=2); s.sendto(b'back', ('stats', 9)); print(s.recv(99).decode())"


def write_awkward_application(folder):
    (folder / "site").mkdir()
    (folder / "site/index.html").write_text("the user's own")
    (folder / "Dockerfile").write_text(f"FROM {PYTHON['image']}\nENV BUILT=yes\n")
    (folder / ".env").write_text("WORD=copy\nGREETING=hello ${WORD}\n")
    healthy = {"test": ["CMD", "test", "-e", "/proc/1"], "interval": "1s"}
    services = {
        "set-up": PYTHON
        | {"command": ["sh", "-c", 'echo "${GREETING} $$1" > /site/index.html', "sh", "$$5"]}
        | {"volumes": ["./site:/site", "./not-yet:/other", "kept:/kept"]},
        "front-end": SERVER
        | {"build": ".", "image": f"{folder.name}-theirs".lower(), "working_dir": "/site", "networks": ["a", "b"]}
        | {"container_name": f"{folder.name}-fixed", "ports": ["127.0.0.1:1:8000"], "volumes": ["./site:/site:ro"]}
        | {"depends_on": {"set-up": {"condition": "service_completed_successfully"}}},
        "api": SERVER | {"deploy": {"replicas": 2}, "healthcheck": healthy, "networks": {"a": {"aliases": ["v2"]}}},
        "stats": PYTHON | {"command": ["python", "-c", UDP_ECHO], "profiles": ["stats"], "networks": ["b"]},
        "never": SERVER | {"profiles": ["debug"], "privileged": True},
    }
    write_compose(folder, services=services, networks={"a": {}, "b": {}}, volumes={"kept": {"name": folder.name}})
    write_compose(folder, "compose.override.yaml", services={"api": {"environment": {"OVERRIDDEN": "yes"}}})


def test_an_awkward_application_is_copied_and_each_link_fault_is_real(tmp_path, monkeypatch):
    write_awkward_application(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    load_dotenv()
    files_before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    page = {"get": "front-end:8000/", "expect": {"contains": "hello copy $5"}}
    command = {"service": "front-end", "run": ["python", "-Sc", CALL, "v2", "8000"]}
    settings = Settings(journeys={"page": [page]}, command=command, profiles=["stats"])
    project = Project.read([], settings.profiles)

    async def play():
        async with Copy.running(project, settings) as copy:

            async def inside(service, *command):
                return (await copy.run(["docker", "compose", "exec", "-T", service, *command], 60))[1]

            async def call(host="api", port="8000"):
                return await inside("front-end", "python", "-Sc", CALL, host, port)

            assert await inside("front-end", "python", "-Sc", UDP_CALL) == "back"
            steady = await SteadyState.measure(workload := Workload(copy))
            assert (steady.links, steady.running) == ([("front-end", "api")], ["api", "front-end", "stats"])
            assert "front-end sends UDP to stats:9" in " ".join(untested(project, settings, steady))
            assert await inside("api", "printenv", "OVERRIDDEN") == await inside("front-end", "printenv", "BUILT")
            assert await call(port="8001") == "ConnectionRefusedError"
            networks = engine.api().networks(filters={"label": f"com.docker.compose.project={copy.name}"})
            assert [each["Name"] for each in networks if not each["Internal"]] == [f"{copy.name}_warroom-door"]
            from_outside = Command(run=["curl", "--noproxy", "*", "-fs", "{{front-end:8000}}/missing"])
            assert "exited with 22" in (await workload.run("curl", from_outside)).detail

            async def served():
                return [str(await each.log()).count('"GET') for each in copy.instances("api")]

            assert all(await served())
            seen = {}
            amounts = {"delay": {"delay_ms": 800}, "http_error": {"status": 429}}
            for name in ("refuse", "blackhole", "delay", "reset", "lost_reply", "http_error"):
                fault = read_fault({"fault": name, "caller": "front-end", "service": "api", **amounts.get(name, {})})
                before, injected = sum(await served()), await fault.inject(copy)
                seen[name] = (await call(), sum(await served()) - before)
                await injected.lift()
                assert await injected.evidence() and (await call()).startswith("200")
            assert seen == {
                "refuse": ("ConnectionRefusedError", 0),
                "blackhole": ("TimeoutError", 0),
                "delay": ("200 slow", 1),
                "reset": ("ConnectionResetError", 0),
                "lost_reply": ("ConnectionResetError", 1),
                "http_error": ("429", 0),
            }
            await read_fault({"fault": "kill", "service": "api"}).inject(copy)
            assert [(await call())[:3] for _ in range(2)] == ["200", "200"]
            assert await steady.missing(copy) == "api-1 is exited (exit code 137)"
            assert {mount.get("Name") for each in copy.containers for mount in each.facts["Mounts"]} == {
                None,
                f"{copy.name}_kept",
            }
            return copy.name

    assert remains_of(asyncio.run(play())) == [] and remains_of(tmp_path.name.lower()) == []
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == files_before


def test_an_application_that_does_not_start_is_explained(tmp_path):
    crash = PYTHON | {"command": ["sh", "-c", "echo bad $$PASSWORD; exit 3"], "environment": {"PASSWORD": "hunter2"}}
    project = Project.read([write_compose(tmp_path, services={"web": crash})])

    async def play():
        async with Copy.running(project, Settings(journeys={"page": ["web:80/"]}, start_s=2)) as copy:
            await SteadyState.measure(Workload(copy))

    with pytest.raises(Refused, match=r"web-1 is exited \(exit code 3\): bad \[secret\]"):
        asyncio.run(play())


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_of_a_run_that_is_ended(tmp_path, ending):
    write_compose(tmp_path, services={"web": SERVER | {"volumes": ["data:/data"]}}, volumes={"data": {}})
    (tmp_path / "warroom.yaml").write_text("command: echo $$ > pid; exec sleep 100")
    command = [sys.executable, "-m", "warroom", "chaos", "--out", "report"]
    env = os.environ | {"WARROOM_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(command, cwd=tmp_path, env=env, process_group=0) as run:
        while not ((tmp_path / "pid").exists() and (pid := (tmp_path / "pid").read_text())):
            assert run.poll() is None
            time.sleep(0.1)
        (folder,), users_command = (tmp_path / "cache/copies").iterdir(), psutil.Process(int(pid))
        assert remains_of(folder.name)
        os.killpg(run.pid, ending)
    while ending == signal.SIGKILL and folder.exists():
        time.sleep(0.1)
    assert run.returncode == (-9 if ending == signal.SIGKILL else 130)
    assert remains_of(folder.name) == [] and not folder.exists()
    assert not users_command.is_running() or users_command.status() == psutil.STATUS_ZOMBIE
