"""An episode as a terse chat. Tokens are what training costs, so a turn holds only what is new."""

import re

from warroom.harness.language.console import line_of
from warroom.harness.records.history import History
from warroom.harness.records.observation import Observation

SYSTEM = "You are on call. Reply with one console command, such as help. End with: done PLACES"
OUTPUT_CHARS = 600
USUAL = {
    "rejections": 1,
    "requests": 24,
    "upstream_retries": 1,
    "db_pool_in_use": 0,
    "messages_handled": 3,
    "queue_depth": 0,
    "lock_waits": 0,
    "idle_in_transaction": 0,
}
"""Each signal that no alert reports is mapped to its highest value on a healthy stack."""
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
    for pattern, replacement in _NOISE:
        text = re.sub(pattern, replacement, text)
    text = "\n".join(dict.fromkeys(text.strip().splitlines()))
    return text if len(text) <= OUTPUT_CHARS else f"{text[: OUTPUT_CHARS // 2]}...{text[-OUTPUT_CHARS // 2 :]}"


def unusual(observation: Observation) -> list[tuple[str, str, float]]:
    """Returns the service, name and value of each signal that is above its usual value."""
    return [
        (service, name, figures[name])
        for service, figures in observation.metrics_summary.items()
        for name, most in USUAL.items()
        if isinstance(figures.get(name), float) and figures[name] > most
        if service != "edge" and (name != "requests" or service == "gateway")  # The others' only echo these.
    ]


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
    figures = ", ".join(f"{service} {name} {value:g}" for service, name, value in unusual(observation))
    return "\n".join(filter(None, (*parts, *news, figures if news else ""))) or "No change"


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
