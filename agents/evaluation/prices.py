"""What tokens cost, by prices that the user gives."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from warroom.agents.evaluation.results import Row
from warroom.harness.errors import Refused

_AMOUNT = r"\s*(\d{1,9}(?:\.\d*)?|\.\d+)\s*"


@dataclass(frozen=True)
class Price:
    """Each figure is for a million tokens, in any one currency."""

    prompt: float
    completion: float
    cached: float

    def of(self, row: Row) -> float:
        """Returns an episode's cost. Cached tokens are among the prompt's, and reasoning among the completion's."""
        prompt = (row.prompt_tokens - row.cached_tokens) * self.prompt + row.cached_tokens * self.cached
        return (prompt + row.completion_tokens * self.completion) / 1e6


def parse_prices(texts: Iterable[str], agents: Collection[str]) -> dict[str, Price]:
    """Returns prices by agent, from texts such as ``NAME=2,8,0.5``. A name is an agent's, or that of its model."""
    prices: dict[str, Price] = {}
    for text in texts:
        if not (match := re.fullmatch(rf"(.+)={_AMOUNT},{_AMOUNT}(?:,{_AMOUNT})?", text, re.ASCII)):
            raise Refused(f"--price takes NAME=INPUT,OUTPUT or NAME=INPUT,OUTPUT,CACHED, not {text[:100]!r}")
        name, prompt, completion, cached = match.groups()
        if not (named := [agent for agent in agents if name.strip() in (agent, agent.partition("=")[2])]):
            raise Refused(f"--price names {name[:100]!r}; choose from: {', '.join(agents)}")
        prices |= dict.fromkeys(named, Price(float(prompt), float(completion), float(cached or prompt)))
    return prices
