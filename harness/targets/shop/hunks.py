"""The hunks of a release's diff: how they are shown, and how one is undone in later code."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby

CONTEXT_LINES = 2
"""A hunk shows this many lines on each side. Changes whose surroundings meet are one hunk."""

Sources = Mapping[str, str]
"""The name of each file is mapped to its text."""


@dataclass(frozen=True)
class Hunk:
    file: str
    header: str
    shown: str
    """These are its lines as a diff shows them, with their surroundings."""
    removed: Sequence[str]
    """These lines stood where ``added`` now is."""
    added: range
    """These are the numbers, from 0, of its lines in the newer file."""


def are_apart(one: range, other: range, *, same_release: bool) -> bool:
    """Says whether changes to these lines of a file are hunks of their own, each of which can be reverted alone."""
    between = max(one.start - other.stop, other.start - one.stop)
    return between >= (2 * CONTEXT_LINES + 1 if same_release else CONTEXT_LINES)


def _matcher(old: str, new: str) -> "SequenceMatcher[str]":
    return SequenceMatcher(None, old.splitlines(True), new.splitlines(True), autojunk=False)


def changed_files(before: Sources, after: Sources) -> list[str]:
    return [name for name in sorted({*before, *after}) if before.get(name, "") != after.get(name, "")]


def hunks_between(before: Sources, after: Sources) -> Iterator[Hunk]:
    for name in changed_files(before, after):
        old_text, new_text = before.get(name, ""), after.get(name, "")
        old, new = old_text.splitlines(True), new_text.splitlines(True)
        for group in _matcher(old_text, new_text).get_grouped_opcodes(CONTEXT_LINES):
            lines = []
            for tag, old_start, old_end, new_start, new_end in group:
                if tag == "equal":
                    lines += [f" {line}" for line in old[old_start:old_end]]
                else:
                    lines += [f"-{line}" for line in old[old_start:old_end]]
                    lines += [f"+{line}" for line in new[new_start:new_end]]
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = group[0], group[-1]
            header = f"@@ -{old_start + 1},{old_end - old_start} +{new_start + 1},{new_end - new_start} @@"
            changes = [each for each in group if each[0] != "equal"]
            (_, old_start, _, new_start, _), (_, _, old_end, _, new_end) = changes[0], changes[-1]
            yield Hunk(name, header, "".join(lines), old[old_start:old_end], range(new_start, new_end))


def as_diff(hunks: Sequence[Hunk]) -> str:
    """Returns a unified diff whose hunks are numbered from 1, across its files."""
    parts = []
    for name, numbered in groupby(enumerate(hunks, 1), lambda pair: pair[1].file):
        parts.append(f"--- {name}\n+++ {name}\n")
        parts += [f"{hunk.header} hunk {number}\n{hunk.shown}" for number, hunk in numbered]
    return "".join(parts)


def undone(hunk: Hunk, as_released: str, as_running: str) -> str | None:
    """Returns the running file without the hunk, or None if its lines or those next to them have changed since."""
    first, end = max(0, hunk.added.start - 1), min(len(as_released.splitlines()), hunk.added.stop + 1)
    for released_at, running_at, length in _matcher(as_released, as_running).get_matching_blocks():
        if released_at <= first and end <= released_at + length:
            lines, moved = as_running.splitlines(True), running_at - released_at
            lines[hunk.added.start + moved : hunk.added.stop + moved] = hunk.removed
            return "".join(lines)
    return None
