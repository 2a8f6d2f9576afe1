"""A Python service's releases. Each is a real copy of its modules, under an ordinary version number."""

from dataclasses import dataclass

from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.hunks import Hunk, Sources, as_diff, changed_files, hunks_between, undone
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.common.release import shipped_files

Patch = dict[str, str]
"""A patch maps text that stands once, in whichever file, to what replaces it."""


@dataclass(frozen=True)
class Sidecar:
    """A script that starts beside each instance of a release."""

    name: str
    source: str
    arguments: tuple[str, ...] = ()


@dataclass(eq=False)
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

    @property
    def lineage(self) -> list["Release"]:
        """Returns this release and those that it was built on, the newest first."""
        return [self, *self.parent.lineage] if self.parent else [self]

    def changed_files(self) -> list[str]:
        return changed_files(self.parent.files, self.files) if self.parent else []

    def hunks(self) -> list[Hunk]:
        return list(hunks_between(self.parent.files, self.files)) if self.parent else []

    def diff(self) -> str:
        """Returns what this release changed, file by file, in numbered hunks."""
        return as_diff(self.hunks())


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


def stepped(version: str, step: int) -> str:
    """Returns the version whose last number is higher by the step."""
    series, _, number = version.rpartition(".")
    return f"{series}.{int(number) + step}"


class Releases:
    def __init__(self, service: ServiceName) -> None:
        self.current = Release(service, "1.0.0", shipped_files(service))
        self.all = [self.current]
        """These are all the releases, the oldest first."""

    def cut(self, patch: Patch, step: int = 1, sidecars: tuple[Sidecar, ...] = ()) -> Release:
        """Makes the next release, on top of the current one. It is not deployed yet."""
        return self._add(patched_files(self.current.files, patch), self.current.sidecars + sidecars, step)

    def cut_without(self, release: Release, number: int) -> Release:
        """Makes the next release, which is the current one with a hunk of that release's diff undone.

        A sidecar goes with the last line that names it. Raises StateRefused if the hunk cannot be undone.
        """
        running, hunks, named = self.current, release.hunks(), f"{release.service} {release.version}"
        if not 1 <= number <= len(hunks):
            raise StateRefused(f"{named} has no hunk {number}; `changes {named}` shows its hunks")
        hunk = hunks[number - 1]
        text = undone(hunk, release.files.get(hunk.file, ""), running.files.get(hunk.file, ""))
        if text is None:
            raise StateRefused(f"hunk {number} of {named} does not apply: {running.version} has other lines there")
        files = {**running.files, hunk.file: text}
        source = "".join(files.values())
        kept = tuple(each for each in running.sidecars if each.name in source or each.name not in running.source)
        return self._add(files, kept, 1)

    def _add(self, files: Sources, sidecars: tuple[Sidecar, ...], step: int) -> Release:
        version = stepped(self.all[-1].version, step)
        self.all.append(Release(self.current.service, version, files, self.current, sidecars))
        return self.all[-1]

    def find(self, version: str) -> Release:
        """Raises StateRefused for an unknown version, and names no other, since that takes a look."""
        for release in self.all:
            if release.version == version.lower().removeprefix("v"):
                return release
        service = self.current.service
        raise StateRefused(f"{service} has no release {version[:50]!r}; `changes {service}` lists its releases")
