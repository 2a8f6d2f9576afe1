"""A compose project from the committed file, and the ways in which an engineer reaches it."""

import os
import secrets
import socket
import subprocess
import time
from pathlib import Path

import httpx

REPOSITORY = Path(__file__).parents[2]
PORTS = ("WARROOM_PORT", "SHOP_PORT", "ELASTICSEARCH_PORT", "PROMETHEUS_PORT")


def eventually(look, deadline_s=120):
    deadline = time.monotonic() + deadline_s
    while not (seen := look()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return seen


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


class Project:
    files = ("docker-compose.yml", "tests/compose.override.yml")

    def __init__(self, name=None, **settings):
        self.name = name or f"warroom-test-{secrets.token_hex(3)}"
        self.label = {"label": f"com.docker.compose.project={self.name}"}
        unset = dict.fromkeys(("WARROOM_TOKEN", "DD_API_KEY", "DD_APP_KEY"), "")
        self.settings = {each: free_port() for each in PORTS} | unset | settings
        self.api, self.shop, self.store, self.prometheus = (
            httpx.Client(base_url=f"http://127.0.0.1:{self.settings[each]}", timeout=180) for each in PORTS
        )

    def __call__(self, *arguments, check=True, typed=""):
        """Runs ``docker compose``. Returns its output, and its errors too if they are not checked."""
        files = [word for name in self.files for word in ("--file", name)]
        done = subprocess.run(
            ["docker", "compose", "--project-name", self.name, *files, *arguments],
            cwd=REPOSITORY,
            env=os.environ | self.settings,
            input=typed,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, done.stderr[-3000:]
        return done.stdout if check else done.stdout + done.stderr

    def exec(self, service, *command, **options):
        return self("exec", "-T", service, *command, **options)

    def running(self, *services):
        return sorted(self("ps", "--status", "running", "--format", "{{.Name}}", *services).split())

    def series(self, query):
        found = self.prometheus.get("/api/v1/query", params={"query": query}).json()["data"]["result"]
        return [each["metric"] for each in found]

    def firing(self):
        alerts = self.series('ALERTS{alertstate="firing",severity="page"}')
        return {(each["alertname"], each["service"]) for each in alerts}

    def status(self):
        return self.api.get("/standing").raise_for_status().json()

    def inject(self, fault, seed=1):
        self.api.post("/standing/inject", json={"fault": fault, "seed": seed}).raise_for_status()

    def heal(self):
        assert self.api.post("/standing/heal").raise_for_status().json()["healthy"]

    def step(self, action):
        observation = self.api.post("/step", json={"action": action}).raise_for_status().json()["observation"]
        assert observation["error"] is None
        return observation["output"]
