"""A Python service's releases. Each is a real copy of its modules, under an ordinary version number."""

from collections.abc import Mapping
from dataclasses import dataclass

from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.changes import diff
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.common.release import shipped_files

Patch = dict[str, str]
"""A patch maps text that stands once, in whichever file, to what replaces it."""
Sources = Mapping[str, str]
"""The name of each file is mapped to its text."""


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
    files: Sources
    parent: "Release | None" = None
    sidecars: tuple[Sidecar, ...] = ()

    @property
    def source(self) -> str:
        """Returns the text of all its files, to search in."""
        return "".join(self.files.values())

    def diff(self) -> str:
        """Returns what this release changed, file by file."""
        before = self.parent.files if self.parent else self.files
        pairs = {name: (before.get(name, ""), self.files.get(name, "")) for name in sorted({*before, *self.files})}
        return "".join(diff(old, new, name) for name, (old, new) in pairs.items() if old != new)


def patched_files(files: Sources, patch: Patch) -> Sources:
    files = dict(files)
    for old, new in patch.items():
        holders = [name for name, text in files.items() for _ in range(text.count(old))]
        if len(holders) != 1:
            found = f"it stands in {', '.join(holders)}" if holders else "it stands nowhere"
            raise HarnessError(f"a patch needs {old!r} to stand once in the source, and {found}")
        files[holders[0]] = files[holders[0]].replace(old, new)
    return files


def patched(text: str, patch: Patch) -> str:
    return patched_files({"the file": text}, patch)["the file"]


class Releases:
    def __init__(self, service: ServiceName) -> None:
        self.current = Release(service, "1.0.0", shipped_files(service))
        self.all = [self.current]
        """These are all the releases, the oldest first."""

    def cut(self, patch: Patch, step: int = 1, sidecars: tuple[Sidecar, ...] = ()) -> Release:
        """Makes the next release, on top of the current one. It is not deployed yet."""
        series, _, number = self.all[-1].version.rpartition(".")
        version = f"{series}.{int(number) + step}"
        parent = self.current
        self.all.append(
            Release(parent.service, version, patched_files(parent.files, patch), parent, parent.sidecars + sidecars)
        )
        return self.all[-1]

    def find(self, version: str) -> Release:
        for release in self.all:
            if release.version == version.lower().removeprefix("v"):
                return release
        known = ", ".join(release.version for release in self.all)
        raise StateRefused(f"{self.current.service} has no release {version!r}; choose from: {known}")
