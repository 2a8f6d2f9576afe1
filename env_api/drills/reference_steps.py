"""The steps of a saved reference repair, each with its action read, and the words that pass from one to another."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from warroom.env_api.drills.record import Cause, Finding, Repair
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.language.declarations import ActionType

_WORD = re.compile(r"/?\w[\w.:@/-]*\w")


@dataclass(frozen=True)
class ReferenceStep:
    number: int
    line: str
    changed: bool
    action: dict[str, Any]
    """This is empty for a line that the application cannot read."""
    finding: Finding

    @property
    def action_type(self) -> ActionType | None:
        return ActionType(self.action["action_type"]) if self.action else None

    @property
    def is_diff(self) -> bool:
        return self.action_type is ActionType.LIST_CHANGES and "version" in self.action

    @property
    def is_look(self) -> bool:
        return not self.changed and self.action_type is not None and self.action_type.spec.kind.startswith("look")


def rules_out(step: ReferenceStep, steps: Sequence[ReferenceStep], cause: Cause) -> bool:
    """Says whether a look was in vain: at an innocent release, at an empty log, or at another than the telling log."""
    if step.is_diff:
        return bool(cause.places) and not any(each.endswith(f"@{step.action['version']}") for each in cause.places)
    if step.action_type is not ActionType.QUERY_LOGS or step.finding.read:
        return False
    others = (each for each in steps if each.action_type is ActionType.QUERY_LOGS and each.finding.read)
    found_elsewhere = any(each.finding.evidence_for == step.finding.evidence_for for each in others)
    return found_elsewhere or "No recent line" in step.finding.output


def steps_of(repair: Repair, application: Application) -> list[ReferenceStep]:
    steps = []
    for index, (line, changed) in enumerate(repair.lines):
        action: dict[str, Any] = {}
        with contextlib.suppress(Refused):  # The drill may have been on another application.
            action = application.action_model.parse(line).fields()
        finding = repair.findings[index] if index < len(repair.findings) else Finding()
        steps.append(ReferenceStep(index + 1, line, changed, action, finding))
    return steps


def tables_in(query: str) -> list[str]:
    """Returns the tables and views that a statement reads, leaving out those that it defines itself."""
    query = query.lower()
    own = {"lateral", *re.findall(r"(\w+)(?: \([\w, ]+\))? as \(", query)}
    read = re.findall(r"\b(?:from|join)\s+(?:\w+\.)?([a-z_]\w*)", query)
    return [name for name in dict.fromkeys(read) if name not in own]


def words_in(text: str) -> list[str]:
    """Returns the distinct words of a text, in order. A version, an address or a key is one word."""
    return list(dict.fromkeys(_WORD.findall(text)))


def particulars(step: ReferenceStep) -> list[str]:
    """Returns the words of a step that nobody could know by heart, such as a version, a pid or a name."""
    given = " ".join(str(value) for name, value in step.action.items() if name not in ("action_type", "service"))
    return [word for word in words_in(given) if len(word) > 2 and re.search(r"[\d_.:-]", word)]
