"""Writes the shop as an ordinary compose application, for ``warroom chaos FOLDER``. It needs root.

python benchmarks/chaos_shop.py FOLDER

``docker-compose.yml`` itself is refused, since its API holds the Docker socket. So this lets the API lay the shop out
once, and keeps the shop's containers with a copy of their volumes. A small service takes over the API's other job: it
moves the shop's clock and gives the worker its turns. The images ``warroom-chaos-shop-*`` stay.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from warroom.harness.runtimes.base import HOST
from warroom.harness.runtimes.docker.confinement import ROOT
from warroom.harness.target import TICK_S
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.provider import CardProvider
from warroom.services.conventions import CLOCK_FILE, PROVIDER, TEST_PASSWORD, UNITS_FOLDER
from warroom.services.provider.api import SHOP
from warroom.services.worker.config import WorkerConfig

PROJECT = "warroom-chaos-shop"
KEPT = [HOST, *map(str, SERVICES)]
SIGNED = {"Authorization": "Bearer {{token}}"}
ORDER = {"post": "edge:8080/payments", "headers": SIGNED | {"Idempotency-Key": "{{unique}}"}}
LOG_IN = {
    "post": "edge:8080/login",
    "json": {"name": "test-1", "password": TEST_PASSWORD},
    "capture": {"token": "token"},
}
SETTINGS = {
    "journeys": {
        "pay": [
            LOG_IN,
            ORDER | {"json": {"amount_cents": 500}, "capture": {"payment": "id"}},
            {"get": "edge:8080/balance", "headers": SIGNED},
            {"get": "edge:8080/payments/{{payment}}", "headers": SIGNED, "within_s": 2},  # The replica answers this.
        ],
        "pay by card": [LOG_IN, ORDER | {"json": {"amount_cents": 500, "method": "card"}}],
    },
    "window_s": 1,
    "skip": ["*-clock", "*-clock-*"],
}
CLOCK = f"""
while sleep 1; do
    printf %020d $(expr $(cat {ROOT}/{CLOCK_FILE}) + {TICK_S}) 1<>{ROOT}/{CLOCK_FILE}
    curl -s -o /dev/null --max-time 8 -X POST worker:8401/work &
done
"""


def docker(*arguments: str) -> str:
    env = os.environ | {"COMPOSE_PROJECT_NAME": PROJECT, "WARROOM_PORT": "0", "SHOP_PORT": "0"}
    command, repository = ["docker", *arguments], Path(__file__).parents[1]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=repository, env=env).stdout


def lay_out(folder: Path) -> dict[str, Any]:
    """Has the API set the shop up, copies the volumes into the folder, and returns services that mount those copies."""
    declared = json.loads(docker("compose", "config", "--format", "json"))["services"]
    services = {name: declared[name] for name in KEPT}
    try:
        docker("compose", "up", "--wait", "api")
        docker("compose", "kill", "api")
        docker("compose", "stop", *KEPT)
        for name, service in services.items():
            # A container finds the program that it is to start by its host name.
            service["hostname"] = docker("compose", "ps", "--all", "--quiet", name)[:12]
            service["networks"] = ["shop"]
            for key in ("depends_on", "ports", "healthcheck"):  # The workload shows when the shop is up.
                service.pop(key, None)
            for mount in service["volumes"]:
                if not (copy := folder / mount["source"]).exists():
                    source = docker("volume", "inspect", "--format", "{{.Mountpoint}}", f"{PROJECT}_{copy.name}")
                    subprocess.run(["cp", "-a", source.strip(), copy], check=True)
                mount.pop("volume", None)
                mount |= {"type": "bind", "source": str(copy)}
    finally:
        docker("compose", "down", "--volumes")
    return services


def start_provider_in(host: dict[str, Any], folder: Path) -> None:
    """Has the host container start the card provider, which the API would, in place of the way in from outside."""
    (unit,), keys = (folder / UNITS_FOLDER).glob(f"{host['hostname']}.*"), WorkerConfig()
    env = {"STACK_ROOT": ROOT, "SERVICE": PROVIDER, "INSTANCE": PROVIDER, "WEBHOOK_SECRET": keys.webhook_secret}
    env["PROVIDER_KEYS"] = json.dumps({SHOP: keys.provider_secret})
    argv = ["python", "-m", "warroom.services.provider.api", f"0.0.0.0:{CardProvider.port}"]
    unit.write_text(json.dumps(json.loads(unit.read_text()) | {"name": PROVIDER, "argv": argv, "env": env}))


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    services = lay_out(folder)
    start_provider_in(services[HOST], folder)
    edge = folder / "run/edge/server.conf"  # The API writes the gateway's address there, which a copy does not have.
    edge.write_text(re.sub(r"[0-9.]+:8101", "gateway:8101", edge.read_text()))
    with (folder / "run/replica/server.conf").open("a") as config:  # The API would tell it when to connect again.
        config.write("wal_retrieve_retry_interval = 1s\n")
    services["edge"]["depends_on"] = ["gateway"]
    services["clock"] = {
        "image": services[HOST]["image"],
        "entrypoint": ["sh", "-c", CLOCK.replace("$", "$$")],
        "init": True,
        "user": "0:0",
        "environment": services[HOST]["environment"],
        "volumes": [f"{folder / 'run'}:{ROOT}/run"],
        "networks": ["shop"],
    }
    spec = {"name": PROJECT, "services": services, "networks": {"shop": {}}}
    (folder / "compose.yaml").write_text(yaml.safe_dump(spec))
    (folder / "warroom.yaml").write_text(yaml.safe_dump(SETTINGS))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
