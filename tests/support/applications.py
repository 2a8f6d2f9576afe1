"""Compose applications for the tests of ``warroom chaos`` and of drills on a user's application."""

import subprocess
import sys
from pathlib import Path

import docker
import yaml

BOOKSHOP = Path(__file__).parents[2] / "examples" / "bookshop"
PYTHON = {"image": "python:3.11-slim-bookworm", "init": True}
SERVER = PYTHON | {"command": ["python", "-u", "-m", "http.server", "8000"]}


def write_compose(folder, name="compose.yaml", **spec):
    (folder / name).write_text(yaml.safe_dump(spec))
    return folder / name


def chaos(folder, *arguments, **options):
    command = [sys.executable, "-m", "warroom", "chaos", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)


def remains_of(project):
    """Lists the containers, networks, volumes and images of a compose project."""
    api, ours = docker.from_env(version="auto").api, {"label": f"com.docker.compose.project={project}"}
    images = api.images(filters={"reference": f"{project}-*"})
    volumes = api.volumes(filters=ours)["Volumes"] or []
    return [*api.containers(all=True, filters=ours), *api.networks(filters=ours), *volumes, *images]
