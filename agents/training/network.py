"""A small policy network over hashed words of the observation, and an episode played by it."""

import re
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

from warroom.agents.agent import AgentContext
from warroom.agents.scripted.guesses import place_changed_by
from warroom.agents.training.templates import KINDS, Template, blanks_in, templates
from warroom.faults.desk import Desk
from warroom.faults.registry import built_in
from warroom.harness.errors import Refused
from warroom.harness.records.observation import Observation

WEIGHTS = "policy.pt"
BUCKETS = 4096
WIDTH = 128
CAUSES = ("", *built_in())
IMPOSSIBLE = -1e4


@dataclass(frozen=True)
class Choice:
    evidence: list[int]
    """These hashed words describe what has been seen of the incident."""
    moment: list[int]
    """These hashed words say whether anything still pages, and how far the episode has come."""
    possible: list[bool]
    template: int = 0
    log_odds: float = 0


def _bag(layer: nn.EmbeddingBag, bags: list[list[int]], dropout: float = 0) -> Tensor:
    flat = torch.tensor([word for bag in bags for word in bag])
    starts = torch.tensor([0, *map(len, bags[:-1])]).cumsum(0)
    summed: Tensor = layer(flat, starts, nn.functional.dropout(torch.ones(len(flat)), dropout))
    return summed


class Network(nn.Module):
    """Names the likeliest cause, and chooses by that belief: first to look, fix or finish, then how."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence = nn.EmbeddingBag(BUCKETS, WIDTH, mode="sum")
        self.moment = nn.EmbeddingBag(BUCKETS, WIDTH, mode="sum")
        self.cause = nn.Linear(WIDTH, len(CAUSES))
        self.belief = nn.Linear(len(CAUSES), WIDTH)
        self.kind = nn.Linear(WIDTH, len(KINDS))
        self.value = nn.Linear(WIDTH, 1)
        self.template = nn.Linear(WIDTH, len(templates()))
        self.by_cause = nn.Parameter(torch.zeros(len(CAUSES), len(templates())))
        for bag in (self.evidence, self.moment):
            nn.init.normal_(bag.weight, std=0.02)
        self.kinds = torch.tensor([KINDS.index(template.kind) for template in templates()])

    def forward(self, choices: list[Choice]) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the log-probability of each template, the logits of the causes, and the return to expect."""
        dropout = 0.1 if self.training else 0.0
        evidence = _bag(self.evidence, [each.evidence for each in choices], dropout).relu()
        causes = self.cause(evidence)
        belief = causes.detach().softmax(1)
        state = (self.belief(belief) + _bag(self.moment, [each.moment for each in choices])).relu()
        possible = torch.tensor([each.possible for each in choices])
        members = possible[:, None] & (self.kinds == torch.arange(len(KINDS))[:, None])
        logits = 0.1 * self.template(state) + belief @ self.by_cause
        within = logits[:, None].masked_fill(~members, IMPOSSIBLE).log_softmax(2)
        kind = self.kind(state).masked_fill(~members.any(2), IMPOSSIBLE).log_softmax(1)
        log_probs = ((kind[:, :, None] + within) * members).sum(1).masked_fill(~possible, IMPOSSIBLE)
        return log_probs, causes, self.value(state)[:, 0]


def _hashed(words: set[str]) -> list[int]:
    return sorted(zlib.crc32(word.encode()) % BUCKETS for word in words)


def _features(observation: Observation) -> set[str]:
    alerts = [alert.alert_id for alert in observation.alerts]
    ticket = " ".join(re.findall(r"TICKET: .*", observation.briefing))
    return {
        *alerts,
        " ".join(alerts),
        f"ticket {ticket}",
        *(
            f"{service} requests {int(figures.get('requests', 0)).bit_length()}"
            for service, figures in observation.metrics_summary.items()
        ),
        *(f"{each.name} errors {round(8 * (each.error_rate or 0))}" for each in observation.services_status),
        *(f"{each.name} {each.status} several {each.replicas > 1}" for each in observation.services_status),
    }


def _usual_place(cause: str, page: Observation) -> str:
    """Returns the place that the blind fix of a cause would change, or an empty text if it has none."""
    fault = built_in().get(cause)
    if fault is None or not fault.blind_fix:
        return ""
    alerting = [alert.service for alert in page.alerts]
    return place_changed_by(fault(max(fault.targets, key=alerting.count)).aimed_blind_fix[0], page)


def episode(network: Network, desk: Desk, generator: torch.Generator | None = None) -> list[Choice]:
    """Plays to the end, and returns the choices made. No template is used twice.

    It blames the place whose change ended the page, or else the usual place of the cause that it believes in.
    With a generator each choice is sampled, and without one it is the likeliest.
    """
    evidence, blanks = _features(desk.observation), blanks_in(desk.observation)
    page, cure = desk.observation, ""
    choices: list[Choice] = []
    used: list[Template] = []
    while not desk.observation.grade:
        steps_left = desk.observation.max_steps - desk.observation.current_step
        looks, fixes = (sum(each.kind == kind for each in used) for kind in ("look", "fix"))
        moment = {f"looks {looks}", f"fixes {fixes}", f"paging {desk.paging}", f"paging {desk.paging} {fixes > 0}"}
        moment |= {f"{each.lines} used" for each in used if each.kind == "look"} | {f"{name} known" for name in blanks}
        possible = [
            each.kind == "done" or (each not in used and each.fits(blanks) and len(each.lines) + 1 < steps_left)
            for each in templates()
        ]
        seen = Choice(_hashed(evidence), _hashed(moment), possible)
        with torch.no_grad():
            [log_probs], [causes], _ = network([seen])
        if generator:
            number = int(torch.multinomial(log_probs.exp(), 1, generator=generator))
        else:
            kind = torch.zeros(len(KINDS)).index_add(0, network.kinds, log_probs.exp()).argmax()
            number = int(log_probs.masked_fill(network.kinds != kind, IMPOSSIBLE).argmax())
        choices.append(Choice(seen.evidence, seen.moment, possible, number, float(log_probs[number])))
        template = templates()[number]
        used.append(template)
        paged, changed = desk.paging, ""
        for line in template.lines:
            filled = line.format(**blanks, place=cure or _usual_place(CAUSES[causes.argmax()], page))
            if line == template.lines[0]:  # Of two rollbacks, the second undoes the guilty release.
                changed = place_changed_by(filled, desk.observation)
            shown = desk.send(filled)
        if template.kind == "look":
            blanks |= blanks_in(shown)
            evidence |= {f"{number} {word}" for word in ("", *re.findall(r"\b[A-Za-z_]{4,}\b", shown.output))}
        elif template.kind == "fix" and desk.paging:  # A change fails some requests of its own tick.
            desk.wait()
        if template.kind == "fix" and paged and not desk.paging:
            cure = changed
    return choices


def shape() -> list[object]:
    """Returns the causes and the templates, which saved weights must have been trained for."""
    return [list(CAUSES), [list(template.lines) for template in templates()]]


@cache
def load(folder: str) -> Network:
    saved = torch.load(Path(folder, WEIGHTS))
    if saved["shape"] != shape():
        raise Refused(f"the network in {folder} was trained on another catalogue")
    network = Network()
    network.load_state_dict(saved["network"])
    return network.eval()


def play(folder: str, context: AgentContext) -> None:
    episode(load(folder), context.desk)
