"""What an instance knows of its surroundings: the clock, its config and its peers."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import orjson
from pydantic import BaseModel, ConfigDict

from warroom.services.conventions import CLOCK_FILE, ENDPOINTS_FILE

T = TypeVar("T")


class Settings(BaseModel):
    """Base of each service's config. No setting is a path, a program or an address to connect to."""

    model_config = ConfigDict(extra="forbid", frozen=True)


C = TypeVar("C", bound=Settings)


class Watched(Generic[T]):
    """A file's parsed content, read again when the file changes."""

    def __init__(self, path: Path, parse: Callable[[str], T]) -> None:
        self._path, self._parse = str(path), parse
        self._stamp: tuple[int, int, int] | None = None

    def __call__(self) -> T:
        stat = os.stat(self._path)
        stamp = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
        if stamp != self._stamp:
            self._value = self._parse(Path(self._path).read_text())
            self._stamp = stamp
        return self._value


class Host:
    def __init__(self) -> None:
        self.root = Path(os.environ["STACK_ROOT"])
        self.service = os.environ["SERVICE"]
        self.instance = os.environ["INSTANCE"]
        self.endpoints: Watched[dict[str, list[dict[str, Any]]]] = Watched(self.root / ENDPOINTS_FILE, orjson.loads)
        self._clock = os.open(self.root / CLOCK_FILE, os.O_RDONLY)
        # Each machine keeps its own time, which may stand apart from the stack's.
        offset = self.root / f"{CLOCK_FILE}.{self.instance}"
        self._offset_s = int(offset.read_text()) if offset.exists() else 0

    def now(self) -> int:
        """Returns seconds on the stack's clock, which expiry, quotas, schedules and breakers all read."""
        return int(os.pread(self._clock, 20, 0)) + self._offset_s

    def config(self, model: type[C]) -> Watched[C]:
        path = self.root / os.environ["CONFIG_FILE"]
        return Watched(path, lambda text: model.model_validate(tomllib.loads(text)))

    def address(self, service: str) -> str:
        """Returns the address of a service's first instance: ``unix:PATH`` or ``HOST:PORT``."""
        return str(self.endpoints()[service][0]["address"])

    def version(self) -> str:
        peers = self.endpoints()[self.service]
        return next((peer["version"] for peer in peers if peer["name"] == self.instance), "")
