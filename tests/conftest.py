import contextlib
import functools
import importlib.util
import os
import shutil
import signal
import subprocess
import sys

import docker
import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # torch's threads would spin while other tests hold the cores.
# Started as a background job, pytest would ignore Ctrl-C, and so would every command that a test sends it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


BASE_IMAGE = "python:3.11-slim-bookworm"


@functools.cache
def docker_problem():
    try:
        engine = docker.from_env(version="auto")
        if not engine.images.list(BASE_IMAGE):
            engine.images.pull(BASE_IMAGE)
    except Exception as error:
        return f"needs a Docker engine with {BASE_IMAGE}; with no registry, run .ci/base-image ({error})"
    return None


def pytest_runtest_setup(item):
    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if item.get_closest_marker("docker") and (problem := docker_problem()):
        give_up(problem)
    for marker in item.iter_markers("needs"):
        for name in marker.args:
            if not (docker.from_env(version="auto").images.list(name) if "/" in name else shutil.which(name)):
                give_up(f"needs {name}, which .ci/run installs")
    if item.get_closest_marker("ray") and not importlib.util.find_spec("ray"):
        give_up("Ray is not installed: it has no build for this Python")
    if item.get_closest_marker("train") and not importlib.util.find_spec("trl"):
        give_up("the extra train is not installed: bin/setup '[dev,train]'")


@pytest.fixture(params=["local", pytest.param("docker", marks=pytest.mark.docker)])
def runtime(request):
    return request.param


@contextlib.contextmanager
def servers(tmp_path):
    processes = []

    def start(*arguments, env=None):
        settings = ("WARROOM_TOKEN", "ELASTICSEARCH_", "KIBANA_", "PROMETHEUS_", "DD_")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(settings)}
        start.process = process = subprocess.Popen(
            [sys.executable, "-m", "warroom", "up", "--port", "0", *arguments],
            env=inherited | {"WARROOM_DATA": str(tmp_path / "data")} | (env or {}),
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            text=True,
        )
        processes.append(process)
        line = process.stdout.readline()
        assert line.startswith("Warroom is at "), "the server did not start"
        return line.split()[-1]

    yield start
    for process in processes:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(60)
        finally:
            process.kill()
            process.stdout.close()


@pytest.fixture
def server(tmp_path):
    """Starts a real server on a free port, and returns its URL. ``server.process`` is the newest one."""
    with servers(tmp_path) as start:
        yield start


@pytest.fixture(scope="module")
def modules_server(tmp_path_factory):
    """Does what ``server`` does, for all the tests of a module."""
    with servers(tmp_path_factory.mktemp("server")) as start:
        yield start
