"""Sets the looks that show a cause against those that the team took."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from warroom.env_api.drills.excerpts import excerpt
from warroom.env_api.drills.record import Cause, Record
from warroom.env_api.drills.reference_steps import ReferenceStep, particulars, rules_out, tables_in, words_in
from warroom.env_api.drills.wording import when
from warroom.harness.language.console import line_of
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.history import History

A = ActionType
SHORT_LINE_CHARS = 120
MIN_TELLING_CHARS = 25
"""A shorter line could stand in any output, so finding it in one of the team's proves nothing."""

SAME_LOOK_CHARS = 60
"""Two looks that begin alike for this long, and print one header, are one statement run again with newer values."""


class Evidence(BaseModel):
    look: str
    excerpt: list[str]
    logged_by: str
    """This names the service, if the look is at a log."""
    status: Literal["seen", "on screen", "missed"]
    """A look is on screen if the page showed the same among much else, and nobody went to it."""
    note: str


@dataclass(frozen=True)
class TeamLook:
    tick: int
    who: str
    action: Mapping[str, Any]
    output: str = ""

    @property
    def is_all_logs(self) -> bool:
        return self.action["action_type"] == A.QUERY_LOGS and "service" not in self.action

    @property
    def line(self) -> str:
        return "the logs of all services" if self.is_all_logs else line_of(dict(self.action))

    @property
    def short_line(self) -> str:
        line = " ".join(self.line.split())
        return line if len(line) <= SHORT_LINE_CHARS else f"{line[:SHORT_LINE_CHARS]}…"


def team_looks(history: History, record: Record | None) -> list[TeamLook]:
    """Returns every look that showed the team something, in the console or in a panel, in order."""
    looks = [TeamLook(each.tick, each.who, each.action) for each in record.panel_looks] if record else []
    for index, step in enumerate(history.steps):
        if isinstance(step.action, str) or step.changed or step.observation.error:
            continue
        if A(step.action["action_type"]).spec.kind.startswith("look"):
            who = record.responders[index] if record and index < len(record.responders) else ""
            looks.append(TeamLook(step.ticks_played, who, step.action, step.observation.output))
    return sorted(looks, key=lambda look: look.tick)


def subjects(action: Mapping[str, Any]) -> set[str]:
    """Returns what a look is about. Two looks of one kind that share a subject show much the same."""
    match action["action_type"]:
        case A.RUN_SQL:
            return set(tables_in(action["query"]) or [action["query"]])
        case A.RUN_REDIS:
            verb, *words = action["command"].lower().split()
            return {verb} if verb in ("info", "config", "acl") else set(words[:1] or [verb])
        case A.CALL_PROVIDER | A.PROBE:
            route = action["path"].partition("?")[0]
            return {"/statement" if route.startswith("/charges") else route}  # Each shows what a card has paid.
        case A.READ_FILE | A.LIST_FILES:
            return {action.get("path", "")}
        case A.LIST_CHANGES if "version" in action:
            return {action["version"]}
        case A.QUERY_LOGS | A.QUERY_METRICS:
            return {action["service"]} if "service" in action else set()
    return {""}


def _shape(text: str) -> str:
    """Returns a text without what differs between two stacks of one seed: times, counts, ids and padding."""
    return " ".join(re.sub(r"\(x\d+\)|trace=\w+|\d+", "", text).split())


def _shows(look: TeamLook, step: ReferenceStep, lines: Sequence[str]) -> bool:
    if look.action["action_type"] == step.action["action_type"] and subjects(look.action) & subjects(step.action):
        return True
    telling = [shape for shape in map(_shape, lines[-1:]) if len(shape) >= MIN_TELLING_CHARS]
    return bool(look.output) and any(shape in _shape(look.output) for shape in telling)


def evidence_of(
    cause: Cause, steps: Sequence[ReferenceStep], looks: Sequence[TeamLook], live: bool, *, takes_all: bool
) -> list[Evidence]:
    """Returns the looks that led the reference to a cause. ``looks`` are the team's, since that cause struck.

    A record of format 1 does not say which runbook took a look, so there a cause that is alone ``takes_all``.
    """
    led = [step for step in steps if step.is_look and (takes_all or cause.name in step.finding.evidence_for)]
    return _judge_each([step for step in led if not rules_out(step, steps, cause)], cause, steps, looks, live)


def evidence_of_aftermath(steps: Sequence[ReferenceStep], looks: Sequence[TeamLook], live: bool) -> list[Evidence]:
    """Returns the looks that found what was left to put right: the last before each change, and the provider's."""
    found: list[ReferenceStep] = []
    since_change: list[ReferenceStep] = []
    for step in (each for each in steps if each.finding.aftermath):
        if step.is_look:
            since_change.append(step)
        elif step.changed:
            named = {word for word in particulars(step) if not word.isdigit()}
            at_provider = [
                each
                for each in since_change[:-1]
                if each.action_type is A.CALL_PROVIDER and named & {*words_in(each.finding.output.partition("\n")[2])}
            ]
            found += [*at_provider[-1:], *since_change[-1:]]
            since_change = []
    return _judge_each(found, Cause(name=""), steps, looks, live)


def _judge_each(
    chosen: Sequence[ReferenceStep], cause: Cause, steps: Sequence[ReferenceStep], looks: Sequence[TeamLook], live: bool
) -> list[Evidence]:
    found: dict[tuple[str, str], Evidence] = {}
    for step in chosen:
        later = [each for each in steps[step.number :] if each.finding.cause in (cause.name, "")]
        if step.finding.aftermath:
            later = [each for each in later if each.changed][:1]
        lines = excerpt(step, later, cause)
        if lines or not step.finding.output:
            same = step.line[:SAME_LOOK_CHARS], _shape(step.finding.output.partition("\n")[0])
            found.setdefault(same, _judge(step, lines, looks, live))
    return list(found.values())


def _judge(step: ReferenceStep, lines: list[str], looks: Sequence[TeamLook], live: bool) -> Evidence:
    status: Literal["seen", "on screen", "missed"] = "missed"
    note = "Nobody took this look."
    if look := next((each for each in looks if _shows(each, step, lines)), None):
        how = "" if look.line == step.line else f", with: {look.short_line}"
        status, note = "seen", f"{look.who or 'The responder'} looked at {when(look.tick, live)}{how or '.'}"
    elif step.action.get("level") in ("warning", "error") and any(each.is_all_logs for each in looks):
        status, note = "on screen", "The logs of all services were open, but nobody went to this service's."
    elif step.action_type is A.QUERY_METRICS and live:
        status, note = "on screen", "A live drill shows these signals on the service's card."
    logged_by = step.action["service"] if step.action_type is A.QUERY_LOGS else ""
    return Evidence(look=step.line, excerpt=lines, logged_by=logged_by, status=status, note=note)
