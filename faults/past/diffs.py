"""Gives releases their diffs, backwards: the running code stays as it is, and each earlier release loses some edits."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from warroom.faults.past import auth, gateway, payments, worker
from warroom.faults.past.edit import Edit
from warroom.harness.targets.shop.hunks import are_apart
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Release

HARMLESS = {
    S.GATEWAY: gateway.HARMLESS,
    S.AUTH: auth.HARMLESS,
    S.PAYMENTS: payments.HARMLESS,
    S.WORKER: worker.HARMLESS,
}
"""Customers are served just as well before these edits as after them."""
NEEDED = {S.GATEWAY: gateway.NEEDED, S.AUTH: auth.NEEDED, S.PAYMENTS: payments.NEEDED, S.WORKER: worker.NEEDED}
"""Today's traffic fails without any one of these, with an alert and with no damage to the books."""
MOST_HUNKS = 4


@dataclass(frozen=True)
class _Change:
    release: Release
    file: str
    lines: range
    """These are its lines in the running code."""

    def is_clear_of(self, other: "_Change") -> bool:
        """Says whether the two are hunks of their own, each of which can be reverted whatever becomes of the other."""
        same_release = self.release is other.release
        return self.file != other.file or are_apart(self.lines, other.lines, same_release=same_release)


class _Diffs:
    def __init__(self, running: Release) -> None:
        self._running = running
        self._changes = [_Change(each, hunk.file, hunk.added) for each in running.lineage for hunk in each.hunks()]

    def count(self, release: Release) -> int:
        return sum(change.release is release for change in self._changes)

    def add_one(self, release: Release, edits: Sequence[Edit], rng: Random) -> None:
        """Makes one of the edits a hunk of the release, if any has room beside the other changes."""
        earlier_releases = release.lineage[1:]
        for edit in rng.sample(edits, len(edits)):
            change = self._find(edit, release)
            if change is None or not all(map(change.is_clear_of, self._changes)):
                continue
            if all(each.files[change.file].count(edit.today) == 1 for each in earlier_releases):
                for each in earlier_releases:
                    each.files = {**each.files, change.file: each.files[change.file].replace(*edit)}
                self._changes.append(change)
                return

    def _find(self, edit: Edit, release: Release) -> _Change | None:
        """Returns None if a fault has changed the edit's text."""
        for name, text in self._running.files.items():
            if edit.today in text:
                start = text.partition(edit.today)[0].count("\n")
                return _Change(release, name, range(start, start + len(edit.today.splitlines())))
        return None


def fill(running: Release, rng: Random, needed_in: Release | None = None) -> None:
    """Gives the running release, and each before it but the oldest, one to four hunks. A fault's hunks count too.

    ``needed_in`` gets a hunk that customers depend on, and at least one more.
    """
    diffs, service = _Diffs(running), running.service
    sizes = {release: rng.randint(1, MOST_HUNKS) for release in running.lineage[:-1]}
    if needed_in:
        diffs.add_one(needed_in, NEEDED[service], rng)
        sizes[needed_in] = rng.randint(2, MOST_HUNKS)
    for turn in range(MOST_HUNKS):  # In turns, so that a small service has edits left for every release.
        for release, size in sizes.items():
            if diffs.count(release) == turn < size:
                diffs.add_one(release, HARMLESS[service], rng)
