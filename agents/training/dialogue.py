"""An episode as a terse chat. Tokens are what training costs, so a turn holds only what is new."""

import re

from warroom.harness.language.console import line_of
from warroom.harness.records.history import History
from warroom.harness.records.observation import Observation

SYSTEM = "You are on call. Reply with one console command, such as help. End with: done PLACES"
OUTPUT_CHARS = 600
_NOISE = (
    (r"(?m)^\d\d:\d\d:\d\d\.\d+ (?:WARNING |ERROR )?| trace=\w+| \(x\d+\)", ""),
    (r"(?m)^(?:  File .*|@@.*|--- .*|\+\+\+ .*|\(\d+ rows\)|#.*)\n?", ""),
    (r"(?:GET|POST) /\S* (?=\d{3} (?!from))|answered \d{3} on try 1: |\{\"error\":\"|\"\}(?=\n|$)", ""),
    (r" *\| *", "|"),
    (r"[ \t]+", " "),
    (r"\n\s+", "\n"),
)
Message = dict[str, str]


def _output(text: str) -> str:
    if "\n@@" in text:  # Of a diff, only the lines that changed.
        text = re.sub(r"(?m)^ .*\n?", "", text)
    if "last ticks, newest last" in text.partition("\n")[0]:  # Of a service's metrics, only the newest values.
        text = re.sub(r"(?m)^\w+ +\| (\S+) +\|[^|\n]* (\S+)$", r"\1 \2", text.partition("\n")[2])
    for pattern, replacement in _NOISE:
        text = re.sub(pattern, replacement, text)
    text = "\n".join(dict.fromkeys(text.strip().splitlines()))
    return text if len(text) <= OUTPUT_CHARS else f"{text[: OUTPUT_CHARS // 2]}...{text[-OUTPUT_CHARS // 2 :]}"


def _load(observation: Observation) -> str:
    """Returns how many requests came to the edge and how many it passed on, which no alert says."""
    requests = {name: observation.metrics_summary.get(name, {}).get("requests") for name in ("edge", "gateway")}
    return ", ".join(f"{name} requests {count:g}" for name, count in requests.items() if count is not None)


def _status_lines(observation: Observation) -> list[str]:
    alerts: dict[str, list[str]] = {}
    for alert in observation.alerts:
        alerts.setdefault(alert.name, []).append(alert.service)
    releases = [
        f"{each.name} {each.version}" if each.replicas == 1 else f"{each.name} {each.version} x{each.replicas}"
        for each in observation.services_status
        if each.version
    ]
    return [
        ", ".join(releases),
        *re.findall(r"(?m)^(?:TICKET|NOTICE): .*", observation.briefing),
        "; ".join(f"{name} {' '.join(services)}" for name, services in alerts.items()) or "No alert",
    ]


def describe(observation: Observation, before: Observation | None = None) -> str:
    """Returns what an action showed, and what has changed since ``before``."""
    known = _status_lines(before) if before else []
    parts = [_output(observation.output), f"ERROR: {observation.error[:60]}" if observation.error else ""]
    news = [line for line in _status_lines(observation) if line not in known]
    return "\n".join(filter(None, (*parts, *news, _load(observation) if news else ""))) or "No change"


def chat(history: History) -> list[Message]:
    """Returns an episode as chat messages. They end with the last action, since its result holds the grade."""
    assert history.first_observation
    messages = [{"role": "system", "content": SYSTEM}]
    before, shown = None, history.first_observation
    for step in history.steps:
        line = line_of(step.action)
        messages += [{"role": "user", "content": describe(shown, before)}, {"role": "assistant", "content": line}]
        before, shown = shown, step.observation
    return messages
