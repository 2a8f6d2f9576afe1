"""The debrief: what a history shows of an incident and of the response. It touches no stack."""

import contextlib
from typing import Any, Literal

from pydantic import BaseModel

from warroom.env_api.drills.records import BY_HAND, Cause, Record, Repair
from warroom.faults.application import Application
from warroom.harness.episode.handlers.incident import MAX_FILED
from warroom.harness.errors import Refused
from warroom.harness.grading.diagnosis import diagnose
from warroom.harness.grading.grade import grade
from warroom.harness.language.console import line_of
from warroom.harness.language.declarations import ActionType
from warroom.harness.language.places import read_causes
from warroom.harness.records.history import History, Step, Tick
from warroom.harness.records.observation import Grade

SETTLING_TICKS = 3
"""A change is judged this long after it, once the outage that it causes has passed."""
NOISE_SHARE = 0.2
"""A tick has few requests, so its failure share moves this much by chance."""


class Event(BaseModel):
    tick: int
    when: str
    kind: Literal["page", "look", "change", "status", "diagnosis", "wrong", "hint", "fault", "recovery"]
    who: str = ""
    text: str
    effect: str = ""


class Debrief(BaseModel):
    title: str
    started_at: str
    responders: str
    live: bool
    ending: str
    grade: Grade
    causes: list[Cause]
    why_no_cause: str
    detected: str
    recovered: str
    requests: int
    requests_harmed: int
    harm: list[float]
    """These are the shares of customers' requests that failed: at the page, and then in each tick."""
    timeline: list[Event]
    repair: Repair | None


def when(tick: int, live: bool) -> str:
    return f"{tick // 60:02d}:{tick % 60:02d}" if live else f"step {tick}"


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
    return [round(tick.failure_share, 3) for tick in (*history.before[-1:], *history.ticks)]


def debrief(history: History, application: Application, record: Record | None = None) -> Debrief:
    live, graded = history.rules.live, history.grade or grade(history)
    ticks = [*history.before[-1:], *history.ticks]
    faults, rules = application.faults(), history.rules
    known = [Cause.of(faults[name], rules) if name in faults else Cause(name=name) for name in rules.causes]
    events: list[tuple[float, Event]] = []

    def note(order: float, tick: int, **fields: Any) -> None:
        events.append((order, Event(tick=tick, when=when(tick, live), **fields)))

    if history.first_observation:
        note(-1, 0, kind="page", text=history.page or history.first_observation.briefing)
    if record:
        for moment in record.moments:
            note(moment.after_steps - 0.5, moment.tick, kind=moment.kind, who=moment.who, text=moment.text)
    changes = [index for index, step in enumerate(history.steps) if step.changed]
    neighbours = {
        index: (before, after)
        for before, index, after in zip([None, *changes], changes, [*changes[1:], None], strict=False)
    }
    detected = None
    for index, step in enumerate(history.steps):
        kind, text, effect = _describe(step)
        found = kind == "diagnosis" and detected is None and _files_a_true_cause(step, history, application)
        if step.changed:
            effect, found = _effect(history, ticks, index, *neighbours[index])
        if found and detected is None:
            detected = step.ticks_played
        who = record.responders[index] if record and index < len(record.responders) else ""
        who = BY_HAND if step.by_hand else who
        note(index, step.ticks_played, kind=kind, who=who, text=text, effect=effect)

    last_bad = max((index for index, tick in enumerate(ticks) if not tick.clean), default=None)
    recovered = None
    if graded.recovered and last_bad is not None:
        recovered = min(last_bad + 1, len(ticks) - 1)
        made = (index for index in changes if history.steps[index].ticks_played <= recovered)
        note(max(made, default=-1) + 0.25, recovered, kind="recovery", text="No request fails, and nothing pages")

    def span(tick: int | None) -> str:
        if not history.rules.causes:
            return "not timed"
        if tick is None:
            return "never"
        if live:
            return when(tick, live=True)
        return "1 step" if tick == 1 else f"{tick} steps"

    requests = [request for tick in history.ticks for request in tick.requests]
    return Debrief(
        title=f"{history.options.task_id}, seed {history.options.seed}",
        started_at=history.started_at,
        responders=history.agent,
        live=live,
        ending=_ending(history, record),
        grade=graded,
        causes=record.causes if record else known,
        why_no_cause=why_no_cause(history),
        detected=span(detected),
        recovered=span(recovered),
        requests=len(requests),
        requests_harmed=sum(request.outcome != "ok" for request in requests),
        harm=harm(history),
        timeline=[event for _, event in sorted(events, key=lambda pair: (pair[1].tick, pair[0]))],
        repair=record.repair if record else None,
    )


def _files_a_true_cause(step: Step, history: History, application: Application) -> bool:
    if isinstance(step.action, dict) and step.action["action_type"] != ActionType.WITHDRAW_CAUSE:
        with contextlib.suppress(Refused):  # The history may be of another application.
            names = [*application.faults(), *history.rules.causes]
            filed = read_causes(step.action.get("root_cause", ""), application.topology, names)
            return bool(diagnose(filed[:MAX_FILED], history.rules).found)
    return False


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


def _effect(
    history: History, ticks: list[Tick], index: int, earlier: int | None, later: int | None
) -> tuple[str, bool]:
    """Returns what customers and the pager saw after a change, up to the next one, and whether that was better."""

    def last_tick_before(step: Step) -> int:
        operation = isinstance(step.action, dict) and ActionType(step.action["action_type"]).spec.kind == "change"
        played_own_tick = operation or not history.rules.live
        return max(0, step.ticks_played - 1 if played_own_tick else step.ticks_played)

    first = last_tick_before(history.steps[index])
    following = len(ticks) - 1 if later is None else last_tick_before(history.steps[later])
    last = min(first + SETTLING_TICKS, following, len(ticks) - 1)
    if last <= first:
        return "No customer came before the next change or the end.", False
    before, after = ticks[first], ticks[last]
    cleared, raised = sorted({*before.paging} - {*after.paging}), sorted({*after.paging} - {*before.paging})
    if before.failure_share == after.failure_share:
        parts = [f"Failing requests stayed at {after.failure_share:.0%}."]
    else:
        parts = [f"Failing requests went from {before.failure_share:.0%} to {after.failure_share:.0%}."]
    parts += [f"{verb} {', '.join(alerts)}." for verb, alerts in (("Cleared", cleared), ("Raised", raised)) if alerts]
    if len(parts) > 1 or before.failure_share != after.failure_share:
        fresh = earlier is not None and history.steps[earlier].ticks_played >= first
        if fresh:
            parts.append("Some of this may be due to the change just before.")
    fewer_fail = before.failure_share - after.failure_share > min(NOISE_SHARE, before.failure_share / 2)
    return " ".join(parts), fewer_fail or len(cleared) > len(raised)
