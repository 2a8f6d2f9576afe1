"""What an evaluation's rows add up to. An episode without a score is counted apart, and enters no mean.

The repeats of an incident are not independent, so they are averaged first, and every interval is over incidents.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb
from statistics import fmean

from warroom.agents.agent import CUT_OFF_PROBLEM
from warroom.agents.evaluation.intervals import Estimate, mean, share
from warroom.agents.evaluation.prices import Price
from warroom.agents.evaluation.results import Row
from warroom.faults.tasks import STEPS


@dataclass(frozen=True)
class Group:
    name: str
    agent: str
    graded: int
    score: Estimate | None
    recovered: Estimate | None
    diagnosed: Estimate | None
    unsafe: int
    steps: float | None
    inconclusive: int
    errors: int
    prompt_tokens: int
    cached_tokens: int
    completion_tokens: int
    reasoning_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Passes:
    k: int
    incidents: int
    """This many incidents were graded k times or more."""
    any_solved: Estimate
    """This is pass@k."""
    all_solved: Estimate
    """This is pass^k."""


@dataclass(frozen=True)
class Comparison:
    better: str
    worse: str
    pairs: int
    difference: Estimate
    wins: int
    losses: int


def _by_incident(rows: Iterable[Row], figure: str) -> dict[tuple[str, int], list[float]]:
    """Returns a column's values in the graded episodes of each task and seed."""
    values = defaultdict(list)
    for row in rows:
        if row.score is not None and (value := getattr(row, figure)) is not None:
            values[row.task, row.seed].append(value)
    return values


def _means(rows: Iterable[Row], figure: str) -> dict[tuple[str, int], float]:
    return {incident: fmean(values) for incident, values in _by_incident(rows, figure).items()}


def _rate(chances: Collection[float]) -> Estimate:
    return share(sum(chances), len(chances))


def passes(rows: Sequence[Row]) -> list[Passes]:
    """Returns one agent's pass@k and pass^k, for each power of two and the most repeats that any incident had.

    Each is the share of the ways to choose k of an incident's tries, which is an estimate with no bias.
    """
    tries = [(len(solved), int(sum(solved))) for solved in _by_incident(rows, "solved").values()]
    most = max((tried for tried, _ in tries), default=0)
    found = []
    for k in sorted({min(most, 2**power) for power in range(most.bit_length() + 1)} - {0}):
        enough = [(tried, solved) for tried, solved in tries if tried >= k]
        any_solved = [1 - comb(tried - solved, k) / comb(tried, k) for tried, solved in enough]
        all_solved = [comb(solved, k) / comb(tried, k) for tried, solved in enough]
        found.append(Passes(k, len(enough), _rate(any_solved), _rate(all_solved)))
    return found


def _group(name: str, agent: str, rows: list[Row], price: Price | None) -> Group:
    diagnosed = _means(rows, "diagnosed").values()
    graded = [row for row in rows if row.score is not None]
    return Group(
        name=name,
        agent=agent,
        graded=len(graded),
        score=mean(list(_means(rows, "score").values())) if graded else None,
        recovered=_rate(_means(rows, "recovered").values()) if graded else None,
        diagnosed=_rate(diagnosed) if diagnosed else None,
        unsafe=sum(not row.safe for row in graded),
        steps=fmean(row.steps for row in graded) if graded else None,
        inconclusive=sum(row.status == "inconclusive" for row in rows),
        errors=sum(row.status == "error" for row in rows),
        prompt_tokens=sum(row.prompt_tokens for row in rows),
        cached_tokens=sum(row.cached_tokens for row in rows),
        completion_tokens=sum(row.completion_tokens for row in rows),
        reasoning_tokens=sum(row.reasoning_tokens for row in rows),
        cost=sum(map(price.of, rows)) if price else None,
    )


def groups(
    rows: Iterable[Row], names: Callable[[Row], Iterable[str]], prices: Mapping[str, Price] | None = None
) -> list[Group]:
    """Returns a group for each name and agent, with a name's best agent first. A row may fall under several names."""
    members: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        for name in names(row):
            members[name, row.agent].append(row)
    tiers = {tier: place for place, tier in enumerate(STEPS)}
    found = [_group(name, agent, each, (prices or {}).get(agent)) for (name, agent), each in members.items()]
    return sorted(found, key=lambda g: (tiers.get(g.name, len(tiers)), g.name, -g.score.value if g.score else 1))


def comparisons(rows: Sequence[Row]) -> Iterator[Comparison]:
    """Yields a comparison of each pair of agents, over the tasks and seeds on which both were graded."""
    agents = dict.fromkeys(row.agent for row in rows if row.score is not None)
    scores = {agent: _means((row for row in rows if row.agent == agent), "score") for agent in agents}
    for one, other in combinations(sorted(scores, key=lambda agent: -fmean(scores[agent].values())), 2):
        if gaps := [score - scores[other][shared] for shared, score in scores[one].items() if shared in scores[other]]:
            if fmean(gaps) < 0:
                one, other, gaps = other, one, [-gap for gap in gaps]
            wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
            yield Comparison(one, other, len(gaps), mean(gaps, -1, 1), wins, losses)


def table(rows: Iterable[Row]) -> Iterator[dict[str, object]]:
    for group in groups(rows, lambda row: [row.task]):
        yield {
            "task": group.name,
            "agent": group.agent,
            "graded": group.graded,
            "score [95%]": f"{group.score:.3f}" if group.score else "-",
            "recovered [95%]": f"{group.recovered:.0%}" if group.recovered else "-",
            "diagnosed": f"{group.diagnosed.value:.0%}" if group.diagnosed else "-",
            "unsafe": group.unsafe,
            "steps": "-" if group.steps is None else f"{group.steps:.1f}",
            "no score": group.inconclusive + group.errors,
        }


def agent_lines(rows: Sequence[Row], prices: Mapping[str, Price]) -> Iterator[str]:
    """Yields each agent's pass@k and pass^k if it played repeats, and its cost if it has a price."""
    for group in groups(rows, lambda _: [""], prices):
        figures = passes([row for row in rows if row.agent == group.agent])
        if figures and (each := figures[-1]).k > 1:
            yield f"{group.agent}: pass@{each.k} {each.any_solved:.0%}, pass^{each.k} {each.all_solved:.0%}"
        if group.cost is not None:
            yield f"{group.agent}: cost {group.cost:,.4f}"


def problems(rows: Sequence[Row]) -> list[str]:
    """Returns the commonest reasons for having no score, or for doubting one."""
    counted = Counter(_problem(row) for row in rows if row.problem)
    return [f"{count} {problem}" for problem, count in counted.most_common(3)]


def _problem(row: Row) -> str:
    if row.score is None:
        return f"without a score: {row.problem}"
    return f"graded, but {row.problem}" if row.problem == CUT_OFF_PROBLEM else f"graded as it stood: {row.problem}"
