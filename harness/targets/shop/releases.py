"""A Python service's releases. Each is a real copy of its ``app.py``, under an ordinary version number."""

import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.layout import ServiceName

Patch = dict[str, str]
"""A patch maps text that stands once in the source to what replaces it."""


@dataclass(frozen=True)
class Sidecar:
    """A script that starts beside each instance of a release."""

    name: str
    source: str
    arguments: tuple[str, ...] = ()


@dataclass
class Release:
    service: ServiceName
    version: str
    source: str
    parent: "Release | None" = None
    sidecars: tuple[Sidecar, ...] = ()

    @property
    def path(self) -> str:
        return f"/opt/{self.service}/{hashlib.sha256(self.source.encode()).hexdigest()[:7]}/app.py"


@cache
def shipped_source(service: ServiceName) -> str:
    return files(f"warroom.services.{service}").joinpath("app.py").read_text()


def patched(source: str, patch: Patch) -> str:
    for old, new in patch.items():
        if source.count(old) != 1:
            raise HarnessError(f"a release's patch needs {old!r} to stand once in the source")
        source = source.replace(old, new)
    return source


class Releases:
    def __init__(self, service: ServiceName) -> None:
        self.current = Release(service, "1.0.0", shipped_source(service))
        self.all = [self.current]
        """These are all the releases, the oldest first."""

    def cut(self, patch: Patch, step: int = 1, sidecars: tuple[Sidecar, ...] = ()) -> Release:
        """Makes the next release, on top of the current one. It is not deployed yet."""
        series, _, number = self.all[-1].version.rpartition(".")
        version = f"{series}.{int(number) + step}"
        parent = self.current
        self.all.append(
            Release(parent.service, version, patched(parent.source, patch), parent, parent.sidecars + sidecars)
        )
        return self.all[-1]

    def find(self, version: str) -> Release:
        for release in self.all:
            if release.version == version.lower().removeprefix("v"):
                return release
        known = ", ".join(release.version for release in self.all)
        raise StateRefused(f"{self.current.service} has no release {version!r}; choose from: {known}")
