"""The debrief: what a history shows of an incident and of the response. It touches no stack."""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel

from warroom.env_api.drills.effects import ticks_from_page
from warroom.env_api.drills.lesson import Lesson, lesson
from warroom.env_api.drills.record import BY_HAND, Cause, MomentKind, Note, Record, Repair, Role, Timing
from warroom.env_api.drills.timing import effects_in, timing, update_ticks
from warroom.env_api.drills.wording import span, when
from warroom.faults.application import Application
from warroom.harness.grading.grade import grade
from warroom.harness.language.console import line_of
from warroom.harness.records.history import History, Step
from warroom.harness.records.observation import Grade

_UNANSWERED = "No update followed."


class Event(BaseModel):
    tick: int
    when: str
    kind: Literal["look", "change", "status", "diagnosis", "wrong", "recovery"] | MomentKind
    who: str = ""
    text: str
    effect: str = ""


class Part(BaseModel):
    """What one person did."""

    name: str
    role: Role | None
    looks: int
    changes: int
    updates: int


class Debrief(BaseModel):
    title: str
    started_at: str
    responders: str
    team: list[Part]
    live: bool
    ending: str
    grade: Grade
    causes: list[Cause]
    why_no_cause: str
    detected: str
    recovered: str
    first_update: str
    longest_silence: str
    asked: int
    answered: int
    """Stakeholders asked for this many updates, and an update followed this many of their requests."""
    requests: int
    requests_harmed: int
    harm: list[float]
    """These are the shares of customers' requests that failed: at the page, and then in each tick."""
    timeline: list[Event]
    repair: Repair | None
    lesson: Lesson
    notes: list[Note]


def frames(history: History, since: int = 0) -> list[dict[str, Any]]:
    """Returns the page and each step after it, as the responder saw them. They hold nothing of the answer."""
    shown = {"briefing", "alerts", "services_status", "metrics_summary", "output", "error"}
    first = history.first_observation
    page = [{"tick": 0, "line": "", "changed": False, **first.model_dump(include=shown)}] if first else []
    return page[since:] + [
        {"tick": step.ticks_played, "line": line_of(step.action), "changed": step.changed}
        | step.observation.model_dump(include=shown)
        for step in history.steps[max(0, since - len(page)) :]
    ]


def harm(history: History) -> list[float]:
    return [round(tick.failure_share, 3) for tick in ticks_from_page(history)]


def debrief(history: History, application: Application, record: Record | None = None) -> Debrief:
    live, causes = history.rules.live, _causes(history, application, record)
    times = timing(history, application, record.moments if record else ())
    timeline = _timeline(history, application, record, times)

    def since_page(tick: int | None) -> str:
        return "never" if tick is None else span(tick, live)

    requests = [request for tick in history.ticks for request in tick.requests]
    asked = [event for event in timeline if event.kind == "request"]
    return Debrief(
        title=f"{history.options.task_id}, seed {history.options.seed}",
        started_at=history.started_at,
        responders=history.agent,
        team=_parts(record, timeline) if record else [],
        live=live,
        ending=_ending(history, record),
        grade=history.grade or grade(history),
        causes=causes,
        why_no_cause=why_no_cause(history),
        detected=since_page(times.detected) if history.rules.causes else "not timed",
        recovered=since_page(times.recovered) if history.rules.causes else "not timed",
        first_update=since_page(times.first_update),
        longest_silence=span(times.longest_silence, live),
        asked=len(asked),
        answered=sum(event.effect != _UNANSWERED for event in asked),
        requests=len(requests),
        requests_harmed=sum(request.outcome != "ok" for request in requests),
        harm=harm(history),
        timeline=timeline,
        repair=record.repair if record else None,
        lesson=lesson(history, application, causes, record),
        notes=record.notes if record else [],
    )


def _causes(history: History, application: Application, record: Record | None) -> list[Cause]:
    """Returns the record's causes. What a record of format 1 lacks, or a bare history, comes from the faults."""
    faults = {name: application.cause(name) for name in history.rules.causes}
    known = {name: Cause.of(fault, history.rules) if fault else Cause(name=name) for name, fault in faults.items()}
    if record is None:
        return list(known.values())
    return [
        known.get(cause.name, cause).model_copy(update=cause.model_dump(exclude_defaults=True))
        for cause in record.causes
    ]


def _timeline(history: History, application: Application, record: Record | None, times: Timing) -> list[Event]:
    live, moments = history.rules.live, record.moments if record else []
    events: list[tuple[float, Event]] = []

    def note(order: float, tick: int, **fields: Any) -> None:
        events.append((order, Event(tick=tick, when=when(tick, live), **fields)))

    if history.first_observation:
        note(-1, 0, kind="page", text=history.page or history.first_observation.briefing)
    for moment in moments:
        answer = _answer(history, moment.tick, moment.after_steps) if moment.kind == "request" else ""
        note(moment.after_steps - 0.5, moment.tick, kind=moment.kind, who=moment.who, text=moment.text, effect=answer)
    effect_of = effects_in(history, application, moments)
    for index, step in enumerate(history.steps):
        kind, text, refusal = _describe(step)
        who = record.responders[index] if record and index < len(record.responders) else ""
        effect = effect_of[index].text if step.changed else refusal
        note(index, step.ticks_played, kind=kind, who=BY_HAND if step.by_hand else who, text=text, effect=effect)
    if times.recovered is not None:
        made = (index for index in effect_of if history.steps[index].ticks_played <= times.recovered)
        text = "Nothing fails, pages, or is left to put right"
        note(max(made, default=-1) + 0.25, times.recovered, kind="recovery", text=text)
    return [event for _, event in sorted(events, key=lambda pair: (pair[1].tick, pair[0]))]


def _answer(history: History, asked_at: int, after_steps: int) -> str:
    if later := update_ticks(history.steps[after_steps:]):
        return f"An update followed after {span(later[0] - asked_at, history.rules.live)}."
    return _UNANSWERED


def _parts(record: Record, timeline: list[Event]) -> list[Part]:
    done: Counter[tuple[str, str]] = Counter((event.who, event.kind) for event in timeline)
    done.update((look.who, "look") for look in record.panel_looks)
    return [
        Part(
            name=person.name,
            role=person.role,
            looks=done[person.name, "look"],
            changes=done[person.name, "change"],
            updates=done[person.name, "status"],
        )
        for person in record.team
    ]


def _ending(history: History, record: Record | None) -> str:
    if record:
        return record.ending
    return "finished" if history.grade else "unfinished"


def why_no_cause(history: History) -> str:
    if history.rules.checkpoints:
        return "This task is scored by its checkpoints, and has no cause to name."
    return "" if history.rules.causes else "It was a false alarm: nothing was broken."


def _describe(step: Step) -> tuple[str, str, str]:
    """Returns a step's kind, its text, and what came of it."""
    fields = step.action if isinstance(step.action, dict) else {}
    if step.changed:
        return "change", line_of(step.action), ""
    if step.observation.error:
        return "wrong", line_of(step.action), step.observation.error.partition("; choose from")[0][:200]
    if fields.get("action_type") == "report":
        return "status", str(fields.get("text")), ""
    if fields.get("action_type") in ("resolve_incident", "withdraw_cause", "declare_healthy", "declare_unfixable"):
        return "diagnosis", line_of(step.action), ""
    return "look", line_of(step.action), ""
