"""A user's compose project, as ``docker compose`` itself resolves it."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from warroom.harness.errors import HarnessError, Refused

Spec = dict[str, Any]
"""This is a part of a compose file in its long form, in which a dollar sign is still written twice."""


def compose_environment() -> dict[str, str]:
    """Returns the environment without what Warroom took from ``.env``, which compose reads by rules of its own."""
    loaded = dotenv_values(".env", encoding="utf-8-sig", interpolate=False)
    return {name: value for name, value in os.environ.items() if loaded.get(name) != value}


def unescaped(text: str) -> str:
    return text.replace("$$", "$")


def escaped(text: str) -> str:
    return text.replace("$", "$$")


@dataclass(frozen=True)
class Project:
    folder: Path
    spec: Spec

    @classmethod
    def read(cls, files: Sequence[Path], profiles: Sequence[str] = ()) -> "Project":
        """Reads these compose files, or a folder's own with its override. Raises Refused with compose's complaint."""
        for path in files:
            if not path.exists():
                raise Refused(f"there is no file {path}")
        command = ["docker", "compose", *(f"--profile={name}" for name in profiles)]
        command += [f"--file={path.absolute()}" for path in files if not path.is_dir()]
        folder = folder_of(files)
        try:
            done = subprocess.run(
                [*command, "config", "--format", "json"],
                cwd=folder,
                env=compose_environment(),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except FileNotFoundError:
            raise HarnessError("this needs the docker command, with its compose plug-in") from None
        if done.returncode:
            raise Refused(f"docker compose cannot read the application in {folder}: {done.stderr.strip()[-500:]}")
        project = cls(folder, json.loads(done.stdout))
        if not project.services:
            raise Refused(f"the application in {folder} has no service; if it uses profiles, list them in warroom.yaml")
        return project

    @property
    def services(self) -> dict[str, Spec]:
        services: dict[str, Spec] = self.spec.get("services") or {}
        return services

    def check_service(self, name: str) -> None:
        if name not in self.services:
            raise Refused(f"there is no service {name[:50]!r}; choose from: {', '.join(self.services)}")

    @property
    def networked(self) -> list[str]:
        """Returns the services that have networks of their own, and so can call and be called by name."""
        return [name for name, service in self.services.items() if service.get("networks")]

    def bind_source(self, mount: Spec) -> Path:
        return Path(unescaped(mount["source"])).resolve()

    def mounts(self, kind: str) -> list[tuple[str, Spec]]:
        """Returns each mount of a kind, with the name of its service."""
        return [
            (name, mount)
            for name, service in self.services.items()
            for mount in service.get("volumes", [])
            if mount["type"] == kind
        ]


def folder_of(files: Sequence[Path]) -> Path:
    first = files[0].absolute() if files else Path.cwd()
    return first if first.is_dir() else first.parent
