"""A debrief as a Markdown postmortem."""

import re
from collections.abc import Iterable, Iterator

from warroom.env_api.drills.debrief import Debrief
from warroom.env_api.drills.evidence import Evidence
from warroom.env_api.drills.lesson import CauseLesson
from warroom.env_api.drills.record import Cause, Note
from warroom.harness.records.spreadsheets import one_line

ESCAPES = str.maketrans({each: f"\\{each}" for each in "\\`*[]<>|&~#$"})
_UNFILLED = "None has been written. The debrief's Postmortem tab takes them."


def _plain(text: str) -> str:
    """Returns the text as one line in which nothing is markup, even at the start of a list's item."""
    line = re.sub(r"(?<![^\W_])_|_(?![^\W_])", r"\\_", one_line(text).translate(ESCAPES))
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", line)


def _code(lines: Iterable[str]) -> list[str]:
    """Returns a block that is shown as it is. Its fence is longer than any run of backticks in it."""
    text = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return ["", f"{fence}text", text, fence]


def _table(head: Iterable[str], rows: Iterable[Iterable[object]]) -> list[str]:
    head = list(head)
    cells = ([_plain(str(cell)) for cell in row] for row in rows)
    return ["", *(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *cells))]


def _summary(debrief: Debrief) -> Iterator[str]:
    grade = debrief.grade
    score = f"none, the drill was {debrief.ending}" if grade.score is None else f"{grade.score:.2f}"
    team = ", ".join(f"{each.name} ({each.role})" if each.role else each.name for each in debrief.team)
    yield f"# Postmortem: {_plain(debrief.title)}\n"
    yield f"- Started: {_plain(debrief.started_at)}"
    yield f"- Responders: {_plain(team or debrief.responders) or 'not recorded'}"
    yield f"- Score: {score}"
    yield f"- Time to detect the cause: {debrief.detected}"
    yield f"- Time to recover: {debrief.recovered}"
    yield f"- Time to the first status update: {debrief.first_update}"
    yield f"- Longest silence: {debrief.longest_silence}"
    if debrief.asked:
        yield f"- Stakeholders' requests that an update followed: {debrief.answered} of {debrief.asked}"
    yield f"- Impact: {debrief.requests_harmed} of {debrief.requests} customer requests failed or got a wrong answer"


def _cause(cause: Cause, lesson: CauseLesson) -> Iterator[str]:
    where = f" on {cause.target}" if cause.target else ""
    yield f"\n### {_plain(cause.name)}{where}\n\n{cause.story}"
    if cause.places:
        yield f"\nWhere: {_plain(', '.join(cause.places))}"
    if cause.source:
        yield f"\nPublic account: {cause.source}"
    yield "\nFrom the cause to the symptom:\n"
    for number, link in enumerate(lesson.chain, 1):
        yield f"{number}. **{_plain(link.title)}**: {_plain(link.text)}"
    yield from _evidence(lesson.evidence)


def _evidence(found: list[Evidence]) -> Iterator[str]:
    for evidence in found:
        yield f"\nEvidence, **{evidence.status}**. {_plain(evidence.note)}"
        yield from _code([f"on-call> {evidence.look}", *evidence.excerpt])


def _notes(notes: list[Note]) -> Iterator[str]:
    yield "\n## Contributing factors\n"
    yield from [f"- {_plain(note.text)}" for note in notes if note.kind == "factor"] or [_UNFILLED]
    yield "\n## Action items"
    actions = [note for note in notes if note.kind == "action"]
    rows = ((note.text, note.owner, note.due or "", "done" if note.done else "open") for note in actions)
    yield from _table(("Action", "Owner", "Due", "State"), rows) if actions else ["", _UNFILLED]


def _timeline(debrief: Debrief) -> list[str]:
    rows = []
    for event in debrief.timeline:
        failing = f"{debrief.harm[event.tick]:.0%}" if 0 <= event.tick < len(debrief.harm) else ""
        what = event.text if event.kind in ("page", "recovery") else f"{event.kind}: {event.text}"
        rows.append((event.when, failing, event.who, what, event.effect))
    return ["\n## Timeline", *_table(("When", "Failing", "Who", "What", "Effect"), rows)]


def _repair(debrief: Debrief) -> Iterator[str]:
    if (repair := debrief.repair) is None:
        return
    yield "\n## The reference repair\n"
    if repair.problem:
        yield _plain(repair.problem)
        return
    outcome = f"{'recovered' if repair.recovered else 'did not recover'} and scored {repair.score}"
    yield f"Played step by step on a second stack, the runbooks {outcome}."
    for number, step in enumerate(debrief.lesson.steps, 1):
        yield f"\nStep {number}. {_plain(f'{step.why} {step.effect}')}"
        yield from _code([step.line])


def postmortem(debrief: Debrief) -> str:
    lines = [*_summary(debrief), "\n## What broke, and why"]
    for cause, lesson in zip(debrief.causes, debrief.lesson.causes, strict=True):
        lines += _cause(cause, lesson)
    if debrief.lesson.aftermath:
        lines += ["\n### What was left to put right", *_evidence(debrief.lesson.aftermath)]
    if not debrief.causes:
        lines += ["", debrief.why_no_cause]
    lines += [*_notes(debrief.notes), *_timeline(debrief), *_repair(debrief)]
    lines += ["\n## The grade\n", *(f"- {_plain(reason)}" for reason in debrief.grade.reasons)]
    return "\n".join(lines) + "\n"
