"""A service's recent releases in a generated incident: large ones that carry features, and small ones between."""

from collections.abc import Iterable, Sequence
from functools import cache
from random import Random

from warroom.faults.generated.changes import Change, leading_to_today, rewrites
from warroom.faults.past.diffs import HARMLESS, NEEDED
from warroom.faults.shipping import release_note, version_step
from warroom.harness.errors import HarnessError
from warroom.harness.targets.shop import changes as log
from warroom.harness.targets.shop.hunks import Sources
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Release
from warroom.harness.targets.shop.stack import Stack
from warroom.services.common.release import shipped_files

LARGE_LINES = 100
"""A large release adds and removes at least so many lines."""
LARGE_RELEASES = {S.GATEWAY: 1, S.AUTH: 1, S.PAYMENTS: 2, S.WORKER: 1}
_TRIES = 200


@cache
def _edits(service: S) -> tuple[list[Change], list[Change]]:
    """Returns the features that customers depend on, and the small harmless changes."""
    needed, harmless = ([leading_to_today(service, edit) for edit in edits[service]] for edits in (NEEDED, HARMLESS))
    return needed, harmless


class Past:
    """Every service gets the same kind of releases, whether or not a defect is among their changes."""

    def __init__(self, service: S, guilty: Sequence[Change], rng: Random) -> None:
        self._service, self._absent = service, set(guilty)
        self._releases: list[Release] = []
        for _ in range(_TRIES):
            if self._load(guilty, rng):
                return
        raise HarnessError(f"these changes leave no room for large releases of {service}")

    def _load(self, guilty: Sequence[Change], rng: Random) -> bool:
        """Deals the changes out, and says whether each large release got a feature and enough lines."""
        self._contents: list[list[Change]] = [[] for _ in range(LARGE_RELEASES[self._service] + rng.randint(1, 2))]
        large = rng.sample(self._contents, LARGE_RELEASES[self._service])
        needed, harmless = _edits(self._service)
        for change in guilty:
            rng.choice(large).append(change)
        if not all(self._add_one(content, rng.sample(needed, len(needed))) for content in large):
            return False
        fitting = [change for change in rewrites(self._service) if not any(map(change.bypasses, guilty))]
        for change in rng.sample(fitting, len(fitting)):
            for content in sorted(large, key=_size):
                if self._add_one(content, [change]):
                    break
        left = iter(rng.sample(harmless, len(harmless)))
        for content in large:
            while _size(content) < LARGE_LINES:
                if not self._add_one(content, left):
                    return False
        for content in [each for each in self._contents if not each]:
            for _ in range(rng.randint(1, 3)):
                self._add_one(content, left)
        self._contents = [content for content in self._contents if content]
        return True

    def _add_one(self, content: list[Change], choices: Iterable[Change]) -> bool:
        """Adds the first of the changes that has room beside the others."""
        for change in choices:
            if all(
                change.is_clear_of(other, same_release=each is content) for each in self._contents for other in each
            ):
                content.append(change)
                return True
        return False

    def sources(self) -> list[Sources]:
        """Returns the source before the first release, and that of each release. The defects are in once added."""
        placed = [(change, number) for number, content in enumerate(self._contents) for change in content]
        sources: list[Sources] = []
        for shipped in range(len(self._contents) + 1):
            files = dict(shipped_files(self._service))
            for change, number in sorted(placed, key=lambda pair: -pair[0].start):
                is_in = number < shipped and change not in self._absent
                files[change.file] = change.put(change.after if is_in else change.before, files[change.file])
            sources.append(files)
        return sources

    def record(self, stack: Stack, rng: Random) -> None:
        """Makes the releases, as yet without the defects. The instances run the last from their next start."""
        releases = stack.releases[self._service]
        releases.current.files, *later = self.sources()
        for files in later:
            releases.current = release = releases.cut({}, version_step(rng))
            release.files = files
            self._releases.append(release)
            stack.changes.append(log.Change(stack.now_s, "deploy", self._service, release_note(rng), release.version))
        for instance in stack.instances[self._service]:
            instance.release = releases.current

    def add(self, defect: Change) -> None:
        """Puts a defect into its release, and into those after it."""
        self._absent.remove(defect)
        for release, files in zip(self._releases, self.sources()[1:], strict=False):
            release.files = files

    def release_of(self, change: Change) -> Release:
        return next(each for each, content in zip(self._releases, self._contents, strict=True) if change in content)


def has_room(service: S, guilty: Sequence[Change]) -> bool:
    """Says whether these defects can be hidden in a service's releases."""
    try:
        Past(service, guilty, Random(0))
    except HarnessError:
        return False
    return True


def _size(content: list[Change]) -> int:
    return sum(change.size for change in content)
