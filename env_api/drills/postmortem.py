"""A debrief as a Markdown postmortem."""

import re

from warroom.env_api.drills.debrief import Debrief
from warroom.env_api.drills.records import Repair

ESCAPES = str.maketrans({each: f"\\{each}" for each in "\\`*[]<>|&~#$"})


def _plain(text: str) -> str:
    """Returns the text as one line in which nothing is markup."""
    return re.sub(r"(?<!\w)_|_(?!\w)", r"\\_", " ".join(text.split()).translate(ESCAPES))


def _repair(repair: Repair) -> list[str]:
    if repair.problem:
        return [_plain(repair.problem)]
    outcome = f"{'recovered' if repair.recovered else 'did not recover'} and scored {repair.score}"
    lines = [f"    {' '.join(line.splitlines())}" for line, _ in repair.lines]
    return [f"Played step by step on a second stack, the runbooks {outcome}.", "", *lines]


def postmortem(debrief: Debrief) -> str:
    grade = debrief.grade
    score = f"none, the drill was {debrief.ending}" if grade.score is None else f"{grade.score:.2f}"
    lines = [
        f"# Postmortem: {_plain(debrief.title)}",
        "",
        f"- Started: {_plain(debrief.started_at)}",
        f"- Responders: {_plain(debrief.responders) or 'not recorded'}",
        f"- Score: {score}",
        f"- Time to detect the cause: {debrief.detected}",
        f"- Time to recover: {debrief.recovered}",
        f"- Impact: {debrief.requests_harmed} of {debrief.requests} customer requests failed or got a wrong answer",
        "",
        "## What broke, and why",
    ]
    for cause in debrief.causes:
        where = f" on {cause.target}" if cause.target else ""
        lines += ["", f"### {_plain(cause.name)}{where}", "", cause.story]
        if cause.places:
            lines += ["", f"Where: {_plain(', '.join(cause.places))}"]
        if cause.source:
            lines += ["", f"Public account: {cause.source}"]
    if not debrief.causes:
        lines += ["", debrief.why_no_cause]
    lines += ["", "## Timeline", "", "| When | Failing | Who | What | Effect |", "| --- | --- | --- | --- | --- |"]
    for event in debrief.timeline:
        failing = f"{debrief.harm[event.tick]:.0%}" if 0 <= event.tick < len(debrief.harm) else ""
        what = event.text if event.kind in ("page", "recovery") else f"{event.kind}: {event.text}"
        lines.append(f"| {' | '.join(map(_plain, (event.when, failing, event.who, what, event.effect)))} |")
    if debrief.repair:
        lines += ["", "## The reference repair", "", *_repair(debrief.repair)]
    lines += ["", "## The grade", "", *(f"- {_plain(reason)}" for reason in grade.reasons)]
    return "\n".join(lines) + "\n"
