"""Templates: console lines and diagnoses with slots, such as ``rollback ${service} ${version ${service} 2}``."""

import re
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict

from warroom.agents.memoriser.features import figures
from warroom.agents.scripted.change_log import ChangeLog, version_numbers
from warroom.harness.records.observation import Observation

Lines = tuple[str, ...]
SERVICE = "${service}"
_SLOT = re.compile(r"\$\{([^{}]*)\}")
MORE_REPLICAS = range(1, 5)


@dataclass
class Seen:
    """What an agent has seen of one incident, and can fill slots from."""

    page: Observation
    log: ChangeLog = field(default_factory=ChangeLog)
    """This is empty for an agent that takes no look."""
    roles: dict[str, str] = field(init=False)
    """Each way to pick a service, such as ``highest error_rate``, gives its pick."""
    facts: dict[str, str] = field(init=False)
    """Each slot that can be filled has its text here."""

    def __post_init__(self) -> None:
        self.roles = _roles(self.page)
        self.facts = {f"job {number}": job for number, job in enumerate(self.log.jobs)}
        for status in self.page.services_status:
            versions = self.log.versions(status.name)
            if status.version not in versions:
                versions = [status.version] if status.version else []
            for back, version in enumerate(versions[versions.index(status.version) :] if versions else ()):
                self.facts[f"version {status.name} {back}"] = version
            for more in MORE_REPLICAS:
                self.facts[f"replicas {status.name} {more}"] = str(status.replicas + more)
        for entry in reversed(self.log.entries):
            self.facts |= {f"was {entry.service} {key}": value for key, value in entry.settings("-").items()}
        texts = {f"alert {alert.name}": alert.message for alert in self.page.alerts}
        texts["ticket"] = " ".join(re.findall(r"TICKET: (.*)", self.page.briefing))
        for about, text in texts.items():
            names = re.findall(r"\w+(?:[-.]\w+)+", text)
            self.facts |= {f"{about} {number}": name for number, name in enumerate(names)}

    def note_versions(self, observation: Observation) -> None:
        """Keeps the versions that the agent's own rollbacks have brought to light."""
        for status in observation.services_status:
            known = [text for slot, text in self.facts.items() if slot.startswith(f"version {status.name} ")]
            if known and version_numbers(status.version) < version_numbers(known[-1]):
                self.facts[f"version {status.name} {len(known)}"] = status.version


def _roles(observation: Observation) -> dict[str, str]:
    roles: dict[str, str] = {}
    for alert in observation.alerts:
        roles.setdefault(f"first with {alert.name}", alert.service)
        roles[f"last with {alert.name}"] = alert.service
    highest: dict[str, float] = {}
    for service, signals in figures(observation).items():
        for name, value in signals.items():
            if value > 0 and value >= highest.get(name, 0):
                highest[name], roles[f"highest {name}"] = value, service
    return roles


def _awaits_a_version(line: str, seen: Seen) -> bool:
    return line.startswith("revert ") and any(slot not in seen.facts for slot in _SLOT.findall(line))


class Template(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    lines: Lines = ()
    role: str = ""
    """This says which service fills ``${service}``."""

    def fill(self, seen: Seen) -> Lines:
        """Returns the lines with their slots filled, or nothing if a slot's text has not been seen.

        A revert is only left out until its version has been seen, since the rollbacks before it will show that.
        """
        try:
            lines = [line.replace(SERVICE, seen.roles[self.role]) if self.role else line for line in self.lines]
            lines = [line for line in lines if not _awaits_a_version(line, seen)]
            return tuple(_SLOT.sub(lambda slot: seen.facts[slot[1]], line) for line in lines)
        except KeyError:
            return ()


def _swap(lines: Lines, text: str, slot: str) -> Lines:
    """Puts a slot wherever the text stands as a name of its own, or before a suffix such as ``_app`` or ``-2``."""
    pattern = rf"(?<![\w.-]){re.escape(text)}(?![^\W_]|\.\w)"
    return tuple(re.sub(pattern, lambda _: slot, line) for line in lines)


def templates_of(lines: Lines, seen: Seen) -> list[Template]:
    """Returns the templates that would have given these lines in this incident, the plainest first."""
    for slot, text in seen.facts.items():
        if slot.startswith("version "):
            lines = _swap(lines, text, f"${{{slot}}}")
        elif slot.startswith("was "):
            setting = f"set {slot.removeprefix('was ')}"
            lines = tuple(f"{setting} ${{{slot}}}" if line == f"{setting} {text}" else line for line in lines)
    wordings = [lines]
    for slot, text in seen.facts.items():
        if slot.startswith("replicas "):
            scale = f"scale {slot.split()[1]}"
            wordings.append(tuple(f"{scale} ${{{slot}}}" if line == f"{scale} {text}" else line for line in lines))
        elif not slot.startswith(("version ", "was ")):
            wordings.append(_swap(lines, text, f"${{{slot}}}"))
    wordings = list(dict.fromkeys(wordings))
    found = [Template(lines=wording) for wording in wordings]
    for role, service in seen.roles.items():
        found += [
            Template(lines=aimed, role=role) for each in wordings if (aimed := _swap(each, service, SERVICE)) != each
        ]
    return [template for template in found if template.fill(seen)]
