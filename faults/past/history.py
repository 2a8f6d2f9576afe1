"""Draws each service's releases, once the faults are in. It restarts nothing, since no running code changes.

Every service gets the same kind of past. One of its last three releases is the fault's if a fault shipped one, and a
harmless stand-in otherwise. So versions, numbers of releases and their sizes are alike for the guilty and the innocent.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

from warroom.faults.fault import Fault
from warroom.faults.past import diffs
from warroom.faults.shipping import release_note, version_step
from warroom.harness.targets.shop.changes import Change
from warroom.harness.targets.shop.layout import APPS, ServiceName
from warroom.harness.targets.shop.releases import Release, Releases, stepped
from warroom.harness.targets.shop.stack import Stack

RELEASES_IN_ALL = range(12, 19)
MOST_AFTER = 2
"""At most so many releases lie on top of the fault's."""
RELEASES_EACH = range(MOST_AFTER + 1, 6)
"""Even the shortest past has room for the fault at any depth, so its length does not tell how deep that lies."""
NEEDED_SHARE = 0.8
"""In a drawn incident, this share of services cannot be rolled back past the fault's release or its stand-in."""
WITHDRAWN_SHARE = 0.05
"""This share of services had one more harmless release, which was rolled back."""


@dataclass(frozen=True)
class _Shape:
    before: int
    after: int


def give_versions(stack: Stack, rng: Random) -> None:
    """Gives each service of a new stack a version of its own, with room below it for earlier ones."""
    for service, major in zip(APPS, rng.sample(range(1, 9), len(APPS)), strict=True):
        stack.releases[service].current.version = f"{major}.{rng.randint(0, 40)}.{rng.randint(15, 80)}"
    stack.publish()


def write(stack: Stack, faults: Sequence[Fault], rng: Random, *, mixed: bool, needed: bool) -> None:
    """Gives every service its earlier releases, and puts them into the change log.

    Unless they are ``mixed`` with the faults' changes, all are older than those. With ``needed``, customers depend on
    recent ones.
    """
    unburied = {thing for fault in faults if not fault.can_be_buried for thing in fault.touched}
    for service, shape in zip(APPS, _shapes(rng), strict=True):
        can_be_buried = f"release:{service}" not in unburied
        if not mixed:
            shape = _Shape(shape.before + shape.after, 0)
        elif not needed:  # So that the change log lists a release to go back to.
            shape = replace(shape, before=max(1, shape.before))
        earlier, later = _add_releases(stack, service, shape, rng, can_be_buried=can_be_buried, needed=needed)
        if mixed and can_be_buried and rng.random() < WITHDRAWN_SHARE:
            later += _withdraw_one(stack, service, rng)
        if mixed:
            _spread(stack.changes, service, earlier, later, rng)
        else:
            stack.changes[:0] = earlier + later
    stack.publish()


def _shapes(rng: Random) -> list[_Shape]:
    while True:
        counts = [rng.choice(RELEASES_EACH) for _ in APPS]
        if sum(counts) in RELEASES_IN_ALL:
            depths = [rng.randint(0, MOST_AFTER) for _ in APPS]
            return [_Shape(count - 1 - depth, depth) for count, depth in zip(counts, depths, strict=True)]


def _add_releases(
    stack: Stack, service: ServiceName, shape: _Shape, rng: Random, *, can_be_buried: bool, needed: bool
) -> tuple[list[Change], list[Change]]:
    """Returns the entries of the releases that come before the faults' own entries, and of those that come after."""
    releases, instances = stack.releases[service], stack.instances[service]
    shipped = releases.current
    if can_be_buried and shipped is releases.all[-1] and all(each.release is shipped for each in instances):
        earlier = _add_earlier(releases, shape.before, rng)
        stand_ins = 0 if len(releases.all) > shape.before + 1 else 1
        later = [_add_later(releases, rng) for _ in range(stand_ins + shape.after)]
        for instance in instances:
            instance.release = releases.current
    else:  # A fault has withdrawn a release, or has left a rollout half done.
        earlier, later = _add_earlier(releases, shape.before + shape.after, rng), []
    running = min((each.release or shipped for each in instances), key=releases.all.index, default=releases.current)
    recent = running.lineage[:-1][: shape.after + 1]
    diffs.fill(running, rng, rng.choice(recent) if needed and rng.random() < NEEDED_SHARE else None)
    return [_entry(stack, each, rng) for each in earlier], [_entry(stack, each, rng) for each in later]


def _add_earlier(releases: Releases, count: int, rng: Random) -> list[Release]:
    """Puts copies before the oldest release. Returns the releases that now have a parent, the oldest first."""
    for _ in range(count):
        oldest = releases.all[0]
        oldest.parent = replace(oldest, version=stepped(oldest.version, -version_step(rng)))
        releases.all.insert(0, oldest.parent)
    return releases.all[1 : count + 1]


def _add_later(releases: Releases, rng: Random) -> Release:
    releases.current = releases.cut({}, version_step(rng))
    return releases.current


def _withdraw_one(stack: Stack, service: ServiceName, rng: Random) -> list[Change]:
    """Returns the entries of a harmless release and of its rollback, since some faults leave such a pair too."""
    releases = stack.releases[service]
    edit = rng.choice([each for each in diffs.HARMLESS[service] if releases.current.source.count(each.today) == 1])
    withdrawn = releases.cut({edit.today: edit.earlier}, version_step(rng))
    return [_entry(stack, withdrawn, rng), replace(_entry(stack, releases.current, rng), summary="Roll back")]


def _entry(stack: Stack, release: Release, rng: Random) -> Change:
    return Change(stack.now_s, "deploy", release.service, release_note(rng), release.version)


def _spread(log: list[Change], service: ServiceName, earlier: list[Change], later: list[Change], rng: Random) -> None:
    """Scatters a service's deploys over the log, in their order. A fault's move too, or their place would tell."""
    own = [each for each in log if (each.kind, each.service) == ("deploy", service)]
    log[:] = [each for each in log if each not in own]
    deploys = [*earlier, *own, *later]
    places = sorted(rng.sample(range(len(log) + len(deploys)), len(deploys)))
    for place, deploy in zip(places, deploys, strict=True):
        log.insert(place, deploy)
