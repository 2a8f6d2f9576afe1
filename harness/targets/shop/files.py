"""A stack's folder, by the logical paths that responders see."""

import os
import re
from pathlib import Path

from warroom.harness.errors import Refused
from warroom.harness.runtimes.base import Runtime
from warroom.services.common.release import SERVICES_FOLDER

LIBRARY_FOLDER = "/opt/lib"
VISIBLE = ("/etc", "/opt", "/var/log")


class Files:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._root = runtime.root.resolve()
        self._socket = re.compile(rf"(?:unix:)?{re.escape(runtime.inner_root)}/sock/(?:\.s\.PGSQL\.)?(\d+)")
        self.last_written: dict[str, str] = {}
        """The files under /etc held these texts when they were last written by anyone but a person."""

    def path(self, logical: str) -> Path:
        """Returns a real path for the harness's own use. Raises Refused if a planted link leads out of the stack."""
        path = Path(os.path.realpath(f"{self._root}/{logical}"))
        if not path.is_relative_to(self._root):
            raise Refused(f"{logical} is outside the stack")
        return path

    def visible(self, logical: str) -> Path:
        """Returns the real path of something that a responder may read, and raises Refused for anything else."""
        if "\0" not in logical and len(logical.encode()) < 256:
            path = self.path(os.path.normpath(f"/{logical}"))
            hidden = any(part.startswith(".") for part in path.relative_to(self._root).parts)
            if not hidden and any(path.is_relative_to(f"{self._root}{folder}") for folder in VISIBLE):
                return path
        raise Refused(f"{logical[:200]!r} is not yours to read; look under {', '.join(VISIBLE)}")

    def logical(self, path: Path) -> str:
        return f"/{path.relative_to(self._root)}"

    def read(self, logical: str) -> str:
        path = self.path(logical)
        if not path.is_file():
            raise Refused(f"there is no file {logical}")
        return path.read_text("utf-8", errors="replace")

    def write(self, logical: str, text: str) -> None:
        """Replaces the file in one move, so that no service reads half of it."""
        path = self.path(logical)
        self.folder(path.parent)
        draft = path.with_name(f".{path.name}")
        draft.unlink(missing_ok=True)
        with draft.open("x", encoding="utf-8") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text)
        self.give_away(draft)
        draft.replace(path)
        if logical.startswith("/etc/"):
            self.last_written[logical] = text

    def folder(self, path: Path) -> None:
        if not path.exists():
            self.folder(path.parent)
            path.mkdir()
            self.give_away(path)

    def give_away(self, path: Path) -> None:
        if (owner := self._runtime.file_owner) is not None:
            os.lchown(path, owner, owner)

    def as_seen(self, text: str) -> str:
        """Returns text from the stack, with its real paths and sockets put as the logical ones."""
        text = self._socket.sub(r"127.0.0.1:\1", text).replace(f"{SERVICES_FOLDER}/", f"{LIBRARY_FOLDER}/")
        return text.replace(f"{self._runtime.inner_root}/", "/").replace(f"{self._runtime.inner_prefix}/", "/usr/")
