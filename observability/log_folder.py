"""A stack's log files while they are written: hands on the new lines, and keeps each file small."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from warroom.observability.logs import last_lines

ROTATE_BYTES = 2 * 2**20
KEEP_BYTES = 512 * 2**10
"""A rotation leaves this much in a file. It is more than any action reads, so a responder never notices one."""
KEPT_AFTER_CLOSE_BYTES = 128 * 2**10
MAX_READ_BYTES = 16 * 2**20

Texts = dict[str, bytes]
"""Each instance's name is mapped to whole lines of its log."""


class LogFolder:
    path: Path

    def __init__(self) -> None:
        self._followers: list[Callable[[Texts], None]] = []
        self._keep_after_close = False
        self._folder: int | None = None
        self._offsets: dict[str, int] = {}
        self._tails: Texts = {}

    @property
    def live(self) -> bool:
        return self._folder is not None

    def follow(self, receive: Callable[[Texts], None]) -> None:
        """Hands each line once to a function that neither raises nor waits."""
        self._followers.append(receive)

    def keep_after_close(self) -> None:
        """Makes ``recent`` go on answering once the folder is gone."""
        self._keep_after_close = True

    def open(self, path: Path) -> None:
        self.path = path
        # Held by descriptor, so that no link that a shell plants can lead a rotation to other files.
        self._folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)

    def close(self) -> None:
        if self._folder is not None:
            self.forward_lines(unfinished_too=True)
            self._tails = self.recent(KEPT_AFTER_CLOSE_BYTES) if self._keep_after_close else {}
            os.close(self._folder)
            self._folder = None

    def recent(self, max_bytes: int = ROTATE_BYTES) -> Texts:
        if not self.live:
            return self._tails
        return {instance: last_lines(file, max_bytes)[0] for instance, file in self._logs()}

    def forward_lines(self, *, unfinished_too: bool = False) -> None:
        if not self._followers:
            return
        texts: Texts = {}
        for instance, file in self._logs():
            start = self._offsets.get(instance, 0)
            if start > os.fstat(file).st_size:  # A responder has emptied it.
                start = 0
            text, end = last_lines(file, MAX_READ_BYTES, start)
            whole = text if unfinished_too else text[: text.rfind(b"\n") + 1]
            self._offsets[instance] = end - (len(text) - len(whole))
            if whole:
                texts[instance] = whole
        if texts:
            for receive in self._followers:
                receive(texts)

    def after_tick(self) -> None:
        """Forwards the new lines, and cuts large files in place.

        That is safe because the services are idle between ticks, and they write by appending.
        """
        for name, file in self._files(os.O_RDWR, above_bytes=ROTATE_BYTES):
            self.forward_lines()
            kept, end = last_lines(file, KEEP_BYTES)
            os.ftruncate(file, 0)
            with contextlib.suppress(OSError):  # On a full disk, an empty log is better than a failed episode.
                os.write(file, kept)
            instance = name.removesuffix(".log")
            self._offsets[instance] = max(0, self._offsets.get(instance, 0) - (end - len(kept)))
        self.forward_lines()

    def _logs(self) -> Iterator[tuple[str, int]]:
        """Yields each instance's name and open log. Hidden files are the harness's own, and could give a fault away."""
        for name, file in self._files(os.O_RDONLY):
            if name.endswith(".log") and not name.startswith("."):
                yield name.removesuffix(".log"), file

    def _files(self, mode: int, above_bytes: int = 0) -> Iterator[tuple[str, int]]:
        if self._folder is None:
            return
        for name in os.listdir(self._folder):
            try:
                facts = os.stat(name, dir_fd=self._folder, follow_symlinks=False)
                if not stat.S_ISREG(facts.st_mode) or facts.st_size < above_bytes:
                    continue
                file = os.open(name, mode | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self._folder)
            except OSError:  # A responder has removed it, or locked the harness out.
                continue
            try:
                if os.path.samestat(facts, os.fstat(file)):
                    yield name, file
            finally:
                os.close(file)
