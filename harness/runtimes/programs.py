"""Postgres, Redis and nginx from conda-forge, and the database template: fetched and built once, then cached."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import platformdirs
from filelock import FileLock

from warroom.harness.errors import HarnessError
from warroom.services.host import packages
from warroom.services.host.packages import PACKAGES

_DB_SOURCES = files("warroom.services.db")


def cache_folder() -> Path:
    if chosen := os.environ.get("WARROOM_CACHE"):
        return Path(chosen).absolute()
    # Under root the servers run as nobody, who cannot read root's home.
    return Path("/var/cache/warroom") if os.geteuid() == 0 else platformdirs.user_cache_path("warroom")


def cached(kind: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """Returns the folder that ``build`` fills for this recipe. One process builds it, and it counts once complete."""
    folder = cache_folder() / f"{kind}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    complete = folder / ".complete"
    if not complete.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                build(folder)
                complete.touch()
    return folder


def _fetch(prefix: Path) -> None:
    """Runs the installer in a process of its own, so that its native threads never live in the caller's."""
    print(f"Fetching Postgres, Redis and nginx into {prefix} (65 MB, once)", file=sys.stderr)
    command = [sys.executable, "-P", packages.__file__, str(prefix)]
    ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if ended.returncode:
        cause = ended.stderr.strip() or f"the installer ended with status {ended.returncode}"
        raise HarnessError(f"cannot fetch Postgres, Redis and nginx from conda-forge: {cause}")


def programs() -> Path:
    return cached("programs", " ".join(PACKAGES), _fetch)


def template_recipe() -> str:
    return " ".join(PACKAGES) + "".join((_DB_SOURCES / name).read_text() for name in ("schema.sql", "template.py"))


def template() -> Path:
    def build(target: Path) -> None:
        from warroom.services.db.template import build

        build(programs() / "bin", target)

    return cached("template", template_recipe(), build)
