"""Log lines that wait on disk for the log store. They outlive their stack, an outage, and the server itself."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import orjson

from warroom.observability.log_folder import Texts
from warroom.observability.logs import Document, parse_lines, timestamp

SUFFIX = ".v1.json"
"""The suffix holds the format's version. A segment of another stays until it is the oldest of a full spool."""
MAX_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Segment:
    """The lines that one stack wrote in one tick."""

    name: str
    stack_id: str
    written_at: datetime
    texts: dict[str, str]

    def documents(self) -> Iterator[tuple[str, Document]]:
        """Yields each line with an id that is the same however often, and by whichever process, the segment is read."""
        for instance, text in self.texts.items():
            lines = parse_lines(text.encode().split(b"\n"), instance, timestamp(self.written_at))
            for number, document in enumerate(lines):
                yield f"{self.name}-{instance[:100]}-{number}", document


class Spool:
    """A folder of segments.

    Several servers may share one: a segment appears whole, and sending it twice does no harm.
    """

    def __init__(self, folder: Path, max_bytes: int = MAX_BYTES) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder = folder
        self.lost_bytes = 0
        """This many bytes of lines were lost, because the disk or the spool was full, or a segment was damaged."""
        self._max_bytes = max_bytes

    def add(self, stack_id: str, texts: Texts) -> None:
        decoded = {
            name.encode(errors="replace").decode(): text.decode(errors="replace") for name, text in texts.items()
        }
        content = orjson.dumps({"stack": stack_id, "at": datetime.now(UTC), "texts": decoded})
        draft = self.folder / f"{time.time_ns():016x}{secrets.token_hex(3)}"
        try:
            draft.write_bytes(content)
            draft.rename(f"{draft}{SUFFIX}")
        except OSError:
            self.lost_bytes += len(content)
            with contextlib.suppress(OSError):
                draft.unlink()

    def waiting(self) -> dict[Path, int]:
        """Returns the segments and their sizes, oldest first. The oldest go if there are too many bytes."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sizes, total = {}, 0
        for name in sorted(os.listdir(self.folder), reverse=True):
            with contextlib.suppress(FileNotFoundError):
                path = self.folder / name
                size = path.stat().st_size
                total += size
                if total > self._max_bytes:
                    path.unlink()
                    self.lost_bytes += size
                elif name.endswith(SUFFIX):
                    sizes[path] = size
        return dict(reversed(sizes.items()))

    def read(self, path: Path) -> Segment | None:
        try:
            content = path.read_bytes()
        except FileNotFoundError:  # Another server has sent it.
            return None
        try:
            fields = orjson.loads(content)
            at = datetime.fromisoformat(fields["at"])
            return Segment(path.name.removesuffix(SUFFIX), fields["stack"], at, fields["texts"])
        except (ValueError, KeyError, TypeError):  # A power cut can leave a file empty.
            self.lost_bytes += len(content)
            return None
