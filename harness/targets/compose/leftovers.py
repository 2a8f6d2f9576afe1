"""Removes a copy when the process that made it ends, however it ends."""

import asyncio
import contextlib
import fcntl
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil
from docker.errors import APIError
from docker.types import Mount

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes import folders, programs
from warroom.harness.runtimes.docker import engine
from warroom.harness.runtimes.docker.leftovers import is_held

PREFIX = "warroom-copy-"
PROJECT = "com.docker.compose.project"
SIDECAR_IMAGE = "python:3.11-slim-bookworm"
OUTPUT_KEPT_BYTES = 16_384
# The shell waits at no cost. After a kill, it gives the engine a moment to finish what had been asked of it.
_WAIT_THEN_RUN = 'trap "" HUP INT TERM; read -r _; killed=$?; kill 0; [ $killed = 0 ] || sleep 2; exec "$@"'
_SWEEP = f"import sys, pathlib, {__name__} as leftovers; leftovers.sweep(pathlib.Path(sys.argv[1]))"


def _copies() -> Path:
    """Returns where the copies' folders are. They outlast a reboot, as the containers that they stand for do."""
    return programs.cache_folder() / "copies"


class Sweeper:
    """Owns a new folder, the compose project of the same name, and the commands that are run for it."""

    def __init__(self) -> None:
        self.folder = _copies() / f"{PREFIX}{secrets.token_hex(4)}"
        self.folder.mkdir(mode=0o700, parents=True)
        lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(lock, fcntl.LOCK_EX)
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_THEN_RUN, "warroom-sweeper", sys.executable, "-P", "-c", _SWEEP, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            process_group=0,
        )
        os.close(lock)

    async def run(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], deadline_s: float
    ) -> tuple[int | None, str]:
        """Returns a command's exit code, which is None if it passed the deadline, and the end of its output."""
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=self._process.pid,
            )
            try:
                code = await asyncio.wait_for(engine.call(process.wait), deadline_s)
            except TimeoutError:
                code = None
            finally:
                if process.returncode is None:
                    _kill_tree(process.pid)
            output.seek(max(0, output.seek(0, os.SEEK_END) - OUTPUT_KEPT_BYTES))
            return code, output.read().decode(errors="replace").strip()

    def sweep(self) -> None:
        """Removes everything, and returns when it is gone."""
        self._process.communicate(b"\n")
        if self.folder.exists():
            raise HarnessError(f"the copy {self.folder.name} could not be removed; try warroom clean")


def _kill_tree(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (*parent.children(recursive=True), parent):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def as_root(folder: Path, script: str, sources: Mapping[Path, str]) -> None:
    """Runs a script in a container that has the folder at ``/copy``, and may read the sources at the given paths.

    Containers write files as any user, so only root can copy or remove them all.
    """
    mounts = [Mount("/copy", str(folder), "bind")]
    mounts += [Mount(at, str(path), "bind", read_only=True) for path, at in sources.items()]
    api = engine.api()
    container = api.create_container(
        SIDECAR_IMAGE,
        ["sh", "-ec", script],
        labels={PROJECT: folder.name},
        host_config=api.create_host_config(mounts=mounts, network_mode="none"),
    )["Id"]
    try:
        api.start(container)
        if api.wait(container, timeout=600)["StatusCode"]:
            raise HarnessError(f"cannot copy the application's files: {api.logs(container, tail=5).decode()}")
    finally:
        engine.remove(container)


def sweep(folder: Path) -> None:
    api, ours = engine.api(), {"label": f"{PROJECT}={folder.name}"}
    while containers := api.containers(all=True, filters=ours):
        list(engine.threads.map(engine.remove, [each["Id"] for each in containers]))
    for network in api.networks(filters=ours):
        api.remove_network(network["Id"])
    for volume in api.volumes(filters=ours)["Volumes"] or []:
        api.remove_volume(volume["Name"])
    for image in api.images(filters={"reference": f"{folder.name}-*"}):
        for tag in image["RepoTags"]:
            if tag.startswith(folder.name):
                with contextlib.suppress(APIError):  # Somebody has started a container of their own from it.
                    api.remove_image(tag)
    folders.wipe(folder)
    if folder.exists():
        as_root(folder, "find /copy -mindepth 1 -delete", {})
        folders.wipe(folder)


def remove_abandoned() -> list[str]:
    """Removes this user's copies whose sweeper was killed too. Returns their names."""
    removed = []
    for folder in _copies().glob(f"{PREFIX}*"):
        if not is_held(str(folder)):
            sweep(folder)
            removed.append(folder.name)
    return removed
