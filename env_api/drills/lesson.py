"""What a debrief teaches. It is all derived from the faults' declarations and from what was played."""

from collections import Counter

from pydantic import BaseModel

from warroom.env_api.drills.chain import Link, Onset, chain
from warroom.env_api.drills.effects import ticks_from_page
from warroom.env_api.drills.evidence import Evidence, TeamLook, evidence_of, evidence_of_aftermath, subjects, team_looks
from warroom.env_api.drills.reasons import why
from warroom.env_api.drills.record import Cause, Record, Repair
from warroom.env_api.drills.reference_steps import ReferenceStep, steps_of
from warroom.env_api.drills.wording import when
from warroom.faults.application import Application
from warroom.harness.records.history import History

SYMPTOM_TICKS = 10
"""A cause's symptoms are read from this many ticks at most, before anyone has changed anything."""


class CauseLesson(BaseModel):
    name: str
    chain: list[Link]
    evidence: list[Evidence]
    advice: list[str]
    """These are the fault's hints, which tell how to reason from the symptom to the repair."""


class ExplainedStep(BaseModel):
    line: str
    changed: bool
    why: str
    effect: str
    output: str


class OtherLook(BaseModel):
    """A look of the team's that the reference did without."""

    line: str
    who: str
    when: str
    times: int


class Lesson(BaseModel):
    causes: list[CauseLesson]
    aftermath: list[Evidence]
    """These looks show what was still wrong once every cause had been stopped."""
    steps: list[ExplainedStep]
    other_looks: list[OtherLook]


def lesson(history: History, application: Application, causes: list[Cause], record: Record | None) -> Lesson:
    repair = record.repair if record and record.repair else Repair()
    steps = steps_of(repair, application)
    looks, live = team_looks(history, record), history.rules.live
    moments = record.moments if record else []
    added = {each.text.partition(" on ")[0]: each.tick for each in moments if each.kind == "fault"}
    taught = []
    for cause in causes:
        since = [look for look in looks if look.tick >= added.get(cause.name, 0)]
        evidence = evidence_of(cause, steps, since, live, takes_all=len(causes) == 1 and not repair.findings)
        changes = [step.finding for step in steps if step.changed and step.finding.cause == cause.name]
        links = chain(cause, _onset(cause, causes, added, history), changes, evidence, application.topology)
        advice = [hint for hint in cause.hints if hint.split() != cause.story.split()]
        taught.append(CauseLesson(name=cause.name, chain=links, evidence=evidence, advice=advice))
    explained = [
        ExplainedStep(
            line=step.line,
            changed=step.changed,
            why=why(step, steps, causes),
            effect=step.finding.effect,
            output=step.finding.output,
        )
        for step in steps
    ]
    return Lesson(
        causes=taught,
        aftermath=evidence_of_aftermath(steps, looks, live),
        steps=explained,
        other_looks=_other_looks(looks, steps, live) if steps else [],
    )


def _onset(cause: Cause, causes: list[Cause], added: dict[str, int], history: History) -> Onset:
    """Takes the ticks from the page, or from when the cause was added, until the next change or fault."""
    ticks, struck_at = ticks_from_page(history), added.get(cause.name)
    first = 0 if struck_at is None else min(struck_at + 1, len(ticks) - 1)
    changes_at = [step.ticks_played for step in history.steps if step.changed]
    ends = [at for at in (*changes_at, *(at + 1 for at in added.values())) if at > first]
    ticks_at_first = ticks[first : min([first + SYMPTOM_TICKS, *ends])]
    others = [each for each in causes if each is not cause]
    if struck_at is None:
        return Onset(ticks_at_first, history.page, [each for each in others if each.name not in added])
    return Onset(ticks_at_first, "\n".join(history.page_additions), others, ticks[first - 1].paging)


def _other_looks(looks: list[TeamLook], steps: list[ReferenceStep], live: bool) -> list[OtherLook]:
    needed = {(step.action["action_type"], each) for step in steps if step.is_look for each in subjects(step.action)}
    first: dict[str, TeamLook] = {}
    times: Counter[str] = Counter()
    for look in looks:
        if not look.is_all_logs and not needed & {(look.action["action_type"], each) for each in subjects(look.action)}:
            first.setdefault(look.line, look)
            times[look.line] += 1
    return [
        OtherLook(line=each.short_line, who=each.who, when=when(each.tick, live), times=times[line])
        for line, each in first.items()
    ]
