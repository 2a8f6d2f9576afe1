"""Writing what users keep, so that a kill, a power cut or a full disk leaves no half of it."""

import os
from pathlib import Path

from warroom.harness.errors import Refused


def check_format(name: object, found: object, known: int) -> None:
    if found != known:
        advice = "upgrade Warroom" if isinstance(found, int) and found > known else "the file is damaged"
        raise Refused(f"{name} has format {found!r:.50}, and this Warroom reads {known}: {advice}")


def _write(path: Path, content: bytes, mode: str) -> None:
    try:
        with path.open(mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)  # A failed write, unlike a failed open, does not say where.
        raise


def append(path: Path, content: bytes) -> None:
    _write(path, content, "ab")


def replace(path: Path, content: bytes) -> None:
    """The file has its old content or its new, whatever happens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    _write(draft, content, "wb")
    draft.replace(path)
