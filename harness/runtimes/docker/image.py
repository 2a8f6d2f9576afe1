"""The stack's image, and the database template that its Postgres makes: each built once, on first use."""

import hashlib
import io
import subprocess
import sys
import tarfile
from functools import cache
from pathlib import Path

from filelock import FileLock

import warroom.services
from warroom.harness.errors import HarnessError
from warroom.harness.runtimes import programs
from warroom.harness.runtimes.docker.confinement import PREFIX
from warroom.harness.runtimes.docker.engine import api
from warroom.harness.runtimes.docker.leftovers import claim

SOURCES = Path(warroom.services.__file__).parent


@cache
def _context() -> bytes:
    """Returns ``services/`` as an archive, which depends on nothing but the files' names and content."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path in sorted(SOURCES.rglob("*")):
            name = path.relative_to(SOURCES)
            if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
                content, entry = path.read_bytes(), tarfile.TarInfo(name.as_posix())
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def image() -> str:
    tag = f"warroom-stack:{hashlib.sha256(_context()).hexdigest()[:12]}"
    if not api().images(tag):
        programs.cache_folder().mkdir(parents=True, exist_ok=True)
        with FileLock(programs.cache_folder() / "image.lock"):
            if not api().images(tag):
                _build(tag)
    return tag


def _build(tag: str) -> None:
    print(f"Building the image {tag} (once)", file=sys.stderr)
    build_log = ""
    for event in api().build(
        fileobj=io.BytesIO(_context()), custom_context=True, tag=tag, forcerm=True, rm=True, decode=True, timeout=1800
    ):
        build_log += event.get("stream", "")
        if "error" in event:
            raise HarnessError(f"cannot build the stack's image: {event['error']}\n{build_log[-1500:]}")


def template(image_name: str) -> Path:
    """Returns the database template. It is kept out of the image, where a shell could read its passwords."""

    def build(target: Path) -> None:
        command = ["-m", "warroom.services.db.template", f"{PREFIX}/bin", "/tmp/made"]
        container = api().create_container(
            image_name,
            command,
            entrypoint="python",
            labels=claim(),
            host_config=api().create_host_config(network_mode="none"),
        )["Id"]
        try:
            api().start(container)
            if api().wait(container, timeout=300)["StatusCode"]:
                raise HarnessError(f"cannot build the database: {api().logs(container, tail=20).decode()}")
            packed = b"".join(api().get_archive(container, "/tmp/made/.")[0])
        finally:
            api().remove_container(container, force=True)
        # Under root this keeps the owner, nobody; any other user gets files of their own.
        subprocess.run(["tar", "--numeric-owner", "-xpf", "-", "-C", target], input=packed, check=True)

    return programs.cached("image-template", programs.template_recipe(), build)
