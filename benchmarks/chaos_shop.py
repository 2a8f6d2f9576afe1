"""Writes the shop as an ordinary compose application, for ``warroom chaos FOLDER``. Needs root.

python benchmarks/chaos_shop.py FOLDER

``docker-compose.yml`` itself is refused, since its API holds the Docker socket. So this lets the API lay the shop out
once, and keeps the shop's containers with a copy of their volumes. Without the API there is no card provider, and the
worker has no clock. The images ``warroom-chaos-shop-*`` stay.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

PROJECT = "warroom-chaos-shop"
SHOP = ("edge", "gateway", "auth", "payments", "worker", "cache", "db", "replica")
SIGNED = {"Authorization": "Bearer {{token}}"}
PAY = [
    {"post": "edge:8080/login", "json": {"name": "test-1", "password": "test-password"}, "capture": {"token": "token"}},
    {"post": "edge:8080/payments", "json": {"amount_cents": 500}},
    {"get": "edge:8080/balance", "headers": SIGNED},
    {"get": "edge:8080/payments", "headers": SIGNED},
]
PAY[1]["headers"] = SIGNED | {"Idempotency-Key": "{{unique}}"}


def docker(*arguments: str) -> str:
    settings = {"COMPOSE_PROJECT_NAME": PROJECT, "WARROOM_PORT": "0", "SHOP_PORT": "0"}
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | settings}
    return subprocess.run(["docker", *arguments], check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    spec = json.loads(docker("compose", "config", "--format", "json"))
    services = {name: spec["services"][name] for name in SHOP}
    try:
        docker("compose", "up", "--wait", "api")
        docker("compose", "kill", "api")
        docker("compose", "stop", *SHOP)
        for name, service in services.items():
            # A container finds the program that it is to start by its host name.
            service["hostname"] = docker("compose", "ps", "--all", "--quiet", name)[:12]
            del service["depends_on"]
            for mount in service["volumes"]:
                if not (copy := folder / mount["source"]).exists():
                    source = docker("volume", "inspect", "--format", "{{.Mountpoint}}", f"{PROJECT}_{copy.name}")
                    subprocess.run(["cp", "-a", source.strip(), copy], check=True)
                mount.pop("volume", None)
                mount |= {"type": "bind", "source": str(copy)}
    finally:
        docker("compose", "down", "--volumes")
    edge = folder / "run/edge/server.conf"  # The API writes the gateway's address there, which a copy does not have.
    edge.write_text(re.sub(r"[0-9.]+:8101", "gateway:8101", edge.read_text()))
    networks = {"shop": {}}
    (folder / "compose.yaml").write_text(yaml.safe_dump({"name": PROJECT, "services": services, "networks": networks}))
    (folder / "warroom.yaml").write_text(yaml.safe_dump({"journeys": {"pay": PAY}, "window_s": 1}))


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
