"""What an evaluation's rows add up to. An episode without a score is counted apart, and enters no mean."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from warroom.agents.agent import CUT_OFF_PROBLEM
from warroom.agents.evaluation.intervals import Estimate, mean, share
from warroom.agents.evaluation.results import Row
from warroom.faults.tasks import STEPS


@dataclass(frozen=True)
class Group:
    name: str
    agent: str
    graded: int
    score: Estimate | None
    recovered: Estimate | None
    unsafe: int
    steps: float | None
    inconclusive: int
    errors: int
    tokens: int


@dataclass(frozen=True)
class Comparison:
    better: str
    worse: str
    pairs: int
    difference: Estimate
    wins: int
    losses: int


def _group(name: str, agent: str, rows: list[Row]) -> Group:
    graded = [row for row in rows if row.score is not None]
    return Group(
        name=name,
        agent=agent,
        graded=len(graded),
        score=mean([row.score or 0 for row in graded]) if graded else None,
        recovered=share(sum(row.recovered for row in graded), len(graded)) if graded else None,
        unsafe=sum(not row.safe for row in graded),
        steps=fmean(row.steps for row in graded) if graded else None,
        inconclusive=sum(row.status == "inconclusive" for row in rows),
        errors=sum(row.status == "error" for row in rows),
        tokens=sum(row.prompt_tokens + row.completion_tokens for row in rows),
    )


def groups(rows: Iterable[Row], names: Callable[[Row], Iterable[str]]) -> list[Group]:
    """Returns a group for each name and agent, with a name's best agent first. A row may fall under several names."""
    members: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        for name in names(row):
            members[name, row.agent].append(row)
    tiers = {tier: place for place, tier in enumerate(STEPS)}
    found = [_group(name, agent, each) for (name, agent), each in members.items()]
    return sorted(found, key=lambda g: (tiers.get(g.name, len(tiers)), g.name, -g.score.value if g.score else 1))


def comparisons(rows: Iterable[Row]) -> Iterator[Comparison]:
    """Yields a comparison of each pair of agents, over the tasks and seeds on which both were graded."""
    scores: defaultdict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    for row in rows:
        if row.score is not None:
            scores[row.agent][row.task, row.seed] = row.score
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
            "unsafe": group.unsafe,
            "steps": "-" if group.steps is None else f"{group.steps:.1f}",
            "no score": group.inconclusive + group.errors,
        }


def problems(rows: Sequence[Row]) -> list[str]:
    """Returns the commonest reasons for having no score, or for doubting one."""
    counted = Counter(_problem(row) for row in rows if row.problem)
    return [f"{count} {problem}" for problem, count in counted.most_common(3)]


def _problem(row: Row) -> str:
    if row.score is None:
        return f"without a score: {row.problem}"
    return f"graded, but {row.problem}" if row.problem == CUT_OFF_PROBLEM else f"graded as it stood: {row.problem}"
