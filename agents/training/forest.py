"""Fits a memoriser's classifier, a forest of extremely randomised trees, and turns it into plain data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction import DictVectorizer

from warroom.agents.memoriser.memory import Memory, Tree
from warroom.agents.training.lessons import Demonstration, Teaching
from warroom.faults.registry import built_in
from warroom.faults.version import CATALOGUE_VERSION

TREES = 60
FEATURES_A_SPLIT = 0.3
FEWEST_CASES_A_LEAF = 2
FEWEST_CASES_A_FEATURE = 3
"""A rarer feature, such as a drawn name, says nothing about another incident."""


def _plain(fitted: Any, values: Any, labels: Sequence[int]) -> Tree:
    """Returns a tree of scikit-learn as data. It numbers its nodes depth first, as ``Tree`` needs them."""
    ended = defaultdict(list)
    for node, label in zip(fitted.apply(values), labels, strict=True):
        ended[int(node)].append(label)
    leaves = {node: number for number, node in enumerate(sorted(ended))}
    nodes = fitted.tree_
    return Tree(
        feature=[max(-1, int(feature)) for feature in nodes.feature],
        threshold=[0 if node in leaves else float(f"{limit:.3g}") for node, limit in enumerate(nodes.threshold)],
        high=[leaves.get(node, int(high) - node) for node, high in enumerate(nodes.children_right)],
        leaves=[sorted(ended[node]) for node in leaves],
    )


def fit(shown: Sequence[Demonstration], glances: bool) -> Memory:
    cases = list(Teaching(shown, glances).cases())
    numbers = {lesson: number for number, lesson in enumerate(dict.fromkeys(case.lesson for case in cases))}
    labels = [numbers[case.lesson] for case in cases]
    counts = Counter(name for case in cases for name in case.features)
    columns = DictVectorizer(dtype=np.float32, sparse=False)
    columns.fit([{name: 1 for name, count in counts.items() if count >= min(FEWEST_CASES_A_FEATURE, len(cases))}])
    values = columns.transform([case.features for case in cases])
    forest = ExtraTreesClassifier(
        TREES, criterion="entropy", max_features=FEATURES_A_SPLIT, min_samples_leaf=FEWEST_CASES_A_LEAF, random_state=0
    ).fit(values, labels)
    causes = defaultdict(list)
    for each in shown:
        if each.causes:
            causes[each.observations[0].max_steps].append(len(each.causes))
    return Memory(
        catalogue_version=CATALOGUE_VERSION,
        faults=list(built_in()),
        episodes=len(shown),
        glances=glances,
        causes_by_steps={steps: round(fmean(found), 2) for steps, found in causes.items()},
        lessons=list(numbers),
        features=list(columns.feature_names_),
        trees=[_plain(tree, values, labels) for tree in forest.estimators_],
    )
