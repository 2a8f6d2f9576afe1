"""The folder of an evaluation or a training run: it has one writer, and a resumed run keeps its settings."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from warroom.harness.errors import Refused
from warroom.harness.records.saving import check_format, replace

FORMAT = 1
SETTINGS = "settings.json"


def read_settings(path: Path) -> dict[str, Any]:
    try:
        recorded: dict[str, Any] = json.loads(path.read_bytes())
        version = recorded["format"]
    except (FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
        raise Refused(f"{path} is missing or damaged, so the results beside it cannot be used") from None
    check_format(path, version, FORMAT)
    return recorded


def merged_settings(path: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns the recorded settings with those of any new agent or task. Raises Refused if one has changed."""
    recorded = read_settings(path)
    for name, value in settings.items():
        if (was := recorded.get(name, value)) != value:
            change = f"{name} {json.dumps(was)}, not {json.dumps(value)}" if name != "faults" else "other faults"
            raise Refused(f"{path.parent} holds results with {change}; use the same settings, or another --out")
    return {**recorded, **settings}


@contextlib.contextmanager
def claim(main_file: Path, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Locks the folder of a run's main file, and yields the recorded settings. If that file exists, the run resumes."""
    folder = main_file.parent
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise Refused(f"another run is writing to {folder}") from None
    with held:
        settings = merged_settings(folder / SETTINGS, settings) if main_file.exists() else {"format": FORMAT} | settings
        replace(folder / SETTINGS, json.dumps(settings, indent=2).encode())
        yield settings
