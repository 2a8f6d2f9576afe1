"""Picks the lines of a look's output that are the evidence for a cause."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from warroom.env_api.drills.record import Cause
from warroom.env_api.drills.reference_steps import ReferenceStep, particulars, words_in
from warroom.harness.language.columns import shortened
from warroom.harness.language.declarations import ActionType

SHOWN_WHOLE_LINES = 5
PICKED_LINES = 3
DIFF_LINES = 24
MAX_LINE_CHARS = 300


def excerpt(look: ReferenceStep, later: Sequence[ReferenceStep], cause: Cause) -> list[str]:
    """Returns the hunk that a later step reverts, or the lines that a runbook read, or else the most telling."""
    # A table that has only its header shows nothing.
    blocks = [block.splitlines() for block in look.finding.output.split("\n\n") if " | " not in block or "\n" in block]
    lines = [line for block in blocks for line in block]
    if look.is_diff:
        chosen = _from_diff(look, later)
    elif len(lines) <= SHOWN_WHOLE_LINES and look.action_type is not ActionType.QUERY_LOGS:
        chosen = lines
    else:
        picked = [line for line in lines if line in look.finding.read] or _most_telling(lines, later, cause)
        headers = [block[0] for block in blocks if block and " | " in block[0] and {*block} & {*picked}]
        chosen = list(dict.fromkeys(line for line in lines if line in picked or line in headers))
    return [shortened(line, MAX_LINE_CHARS) for line in chosen]


def _from_diff(look: ReferenceStep, later: Sequence[ReferenceStep]) -> list[str]:
    title, *lines = look.finding.output.splitlines() or [""]
    service, version = look.action.get("service"), look.action["version"]
    reverted = {
        step.action["hunk"]
        for step in later
        if step.action_type is ActionType.REVERT_CHANGE
        if (step.action["service"], step.action["version"]) == (service, version)
    }
    hunks = _hunks(lines)
    read = {number for number, hunk in hunks.items() if {*hunk[1:]} & {*look.finding.read}}
    chosen = [title]
    for number in sorted(reverted or read) or hunks:
        hunk = hunks.get(number, [])
        chosen += hunk if reverted or read else [line for line in hunk if line.startswith(("+", "-", "@@"))]
    return chosen if len(chosen) <= DIFF_LINES else [*chosen[:DIFF_LINES], f"[{len(chosen) - DIFF_LINES} more lines]"]


def _hunks(lines: Sequence[str]) -> dict[int, list[str]]:
    """Returns each hunk of a diff by its number, as lines of which the first names its file."""
    hunks: dict[int, list[str]] = {}
    file = ""
    current: list[str] = []
    for line, following in pairwise([*lines, ""]):
        if line.startswith("--- ") and following == f"+++ {line[4:]}":
            file = following
        elif header := re.fullmatch(r"@@ .* hunk (\d+)", line):
            current = hunks[int(header[1])] = [file, line]
        elif line != file:
            current.append(line)
    return hunks


def _most_telling(lines: Sequence[str], later: Sequence[ReferenceStep], cause: Cause) -> list[str]:
    """Scores each line by the words that it shares with the repair, the places and the story. Rare words count most."""
    told = " ".join((cause.story, *cause.hints)).lower()
    weights = {word: 1 for word in words_in(told) if len(word) > 3}
    used = [word for step in later for word in particulars(step)]
    places = [part for place in cause.places for part in re.split(r"[:/@]", place)[1:]]
    weights |= {word.lower(): 4 for word in (*used, *places)}
    worded = [set(words_in(line.lower())) | set(re.findall(r"\w+", line.lower())) for line in lines]
    lines_with = Counter(word for words in worded for word in words)
    scores = [sum(weights.get(word, 0) / lines_with[word] for word in sorted(words)) for words in worded]
    scores = [score + 1 if " ERROR " in line else score for score, line in zip(scores, lines, strict=True)]
    best = sorted(range(len(lines)), key=lambda index: (scores[index], index))[-PICKED_LINES:]
    return [lines[index] for index in sorted(best) if scores[index] >= max(scores) / 2]
