"""How much the first observation of ``easy`` gives away, and what the memorisers score, on held-out seeds.

The first argument is the folder that ``warroom train memoriser`` wrote.
"""

import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rig import FIRST_SEED, WARROOM
from sklearn.feature_extraction import DictVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from warroom.agents.evaluation import intervals
from warroom.agents.evaluation.results import RESULTS, read_rows
from warroom.agents.memoriser.memory import AGENTS, Memory, file_of, load
from warroom.agents.training.lessons import Demonstration
from warroom.agents.training.memorise import demonstrations
from warroom.harness.records.history import History


def cause(shown: Demonstration) -> str:
    """Returns the incident's one cause, or '' for a false alarm."""
    return "".join(shown.causes)


def by_classifier(memory: Memory, shown: Demonstration) -> str:
    odds = defaultdict(float)
    for lesson, share in memory.classify(shown.features_at(0, memory.glances)).items():
        odds[lesson.cause] += share
    return max(odds, key=odds.get)


def by_neighbour(known: Sequence[Demonstration], asked: Sequence[Demonstration], glances: bool) -> list[str]:
    """Names the cause of the nearest training incident, by city-block distance over logarithms scaled from 0 to 1."""
    nearest = make_pipeline(
        DictVectorizer(sparse=False), FunctionTransformer(np.arcsinh), MinMaxScaler(), KNeighborsClassifier(1, p=1)
    )
    nearest.fit([each.features_at(0, glances) for each in known], list(map(cause, known)))
    return list(nearest.predict([each.features_at(0, glances) for each in asked]))


def main(fitted: str = "runs/memoriser", count: str = "100", folder: str = "runs/fingerprints") -> None:
    names = {agent: f"{agent}={fitted}" for agent in AGENTS}
    seeds = range(FIRST_SEED, FIRST_SEED + int(count))
    choice = ["--agents", ",".join(names.values()), "--tasks", "easy", "--seeds", f"{seeds[0]}-{seeds[-1]}"]
    subprocess.run([WARROOM, "eval", *choice, "--out", folder], check=True, stdout=sys.stderr)
    rows = [row for row in read_rows(Path(folder, RESULTS)) if row.task == "easy" and row.seed in seeds]
    scored = {agent: [row for row in rows if row.agent == names[agent] and row.score is not None] for agent in AGENTS}
    known = [each for each in demonstrations(Path(fitted)) if each.options.task_id == "easy"]
    # These episodes begin as the teacher's do, so they hold all that either memoriser starts from.
    asked = [Demonstration.of(History.load(Path(folder, row.history))) for row in scored["memoriser-glance"]]

    def named(guesses: Sequence[str]) -> str:
        hits = sum(guess == cause(each) for guess, each in zip(guesses, asked, strict=True))
        return f"{intervals.share(hits, len(asked)):.0%}"

    print("| Agent | Score | Recovered | Its classifier names the cause | A nearest neighbour does |")
    print("| --- " * 5 + "|")
    for agent, glances in AGENTS.items():
        memory, results = load(file_of(agent, Path(fitted))), scored[agent]
        cells = (
            f"`{agent}`",
            f"{intervals.mean([row.score for row in results]):.3f}",
            f"{intervals.share(sum(row.recovered for row in results), len(results)):.0%}",
            named([by_classifier(memory, each) for each in asked]),
            named(by_neighbour(known, asked, glances)),
        )
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
