"""Reads what is added to a log file, which may be cut short in place or replaced at any time."""

import contextlib
import os

_MARK_BYTES = 256


class Tail:
    def __init__(self, path: str) -> None:
        """Starts at the present end of the file, which must exist."""
        self._path = path
        self._file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        self._offset = os.fstat(self._file).st_size
        self._mark = os.pread(self._file, _MARK_BYTES, max(0, self._offset - _MARK_BYTES))
        """These bytes were the last to be read. They show where to go on in a file that has lost its beginning."""

    @property
    def replaced(self) -> bool:
        """Says whether the path now leads to another file, or to none."""
        with contextlib.suppress(OSError):
            return not os.path.samestat(os.stat(self._path), os.fstat(self._file))
        return True

    def read(self) -> bytes:
        """Returns the whole lines that have been added since the last call."""
        size = os.fstat(self._file).st_size
        if not size:  # A rotation empties the file before it writes the newest lines back.
            return b""
        if os.pread(self._file, len(self._mark), self._offset - len(self._mark)) != self._mark:
            found = os.pread(self._file, size, 0).rfind(self._mark)
            self._offset, self._mark = (0, b"") if found < 0 else (found + len(self._mark), self._mark)
        text = os.pread(self._file, max(0, size - self._offset), self._offset)
        lines = text[: text.rfind(b"\n") + 1]
        self._offset += len(lines)
        self._mark = (self._mark + lines[-_MARK_BYTES:])[-_MARK_BYTES:]
        return lines

    def close(self) -> None:
        os.close(self._file)
