"""What a memoriser has learnt, and the file that holds it. The file is compressed JSON, so loading it runs no code."""

import gzip
import zlib
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from warroom.agents.memoriser.features import Features
from warroom.agents.memoriser.slots import Template
from warroom.harness.errors import Refused
from warroom.harness.records.saving import parse, read_at_most, replace

FORMAT = 1
MAX_BYTES = 64 * 2**20
SHIPPED = Path(__file__).parent / "fitted"
AGENTS = {"memoriser": False, "memoriser-glance": True}
"""Each agent's name says whether it takes the glances."""


class Saved(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Lesson(Saved):
    """One class of the classifier: a cause, with a repair and a diagnosis that won against it."""

    cause: str = ""
    """This is empty for a false alarm."""
    repair: Template = Template()
    """This is empty if the repair needs something that only a look shows."""
    diagnosis: Template = Template()


class Tree(Saved):
    """A decision tree, as parallel lists of its nodes in depth-first order. A split's low branch is the next node."""

    feature: list[int]
    """This is -1 at a leaf."""
    threshold: list[float]
    high: list[int]
    """At a split, its high branch lies this many nodes further on. At a leaf, this is its number in ``leaves``."""
    leaves: list[list[int]]
    """Each leaf lists the lesson of every training case that ended there."""

    def leaf(self, values: list[float]) -> list[int]:
        node = 0
        while (feature := self.feature[node]) >= 0:
            node += 1 if values[feature] <= self.threshold[node] else self.high[node]
        return self.leaves[self.high[node]]

    def fits(self, features: int, lessons: int) -> bool:
        """Says whether every path ends at a leaf, and every number points at something."""
        size = len(self.feature)
        if not size or size != len(self.threshold) or size != len(self.high):
            return False
        return all(leaf and min(leaf) >= 0 and max(leaf) < lessons for leaf in self.leaves) and all(
            0 <= high < len(self.leaves) if feature < 0 else feature < features and 0 < high < size - node
            for node, (feature, high) in enumerate(zip(self.feature, self.high, strict=True))
        )


class Memory(Saved):
    format: int = FORMAT
    catalogue_version: int
    faults: list[str]
    """The catalogue had these faults when it was fitted."""
    episodes: int
    glances: bool
    causes_by_steps: dict[int, float]
    """A real incident with this step limit had this many causes on average."""
    lessons: list[Lesson]
    features: list[str]
    trees: list[Tree]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not (self.trees and all(tree.fits(len(self.features), len(self.lessons)) for tree in self.trees)):
            raise Refused("its trees do not fit its features and lessons")
        return self

    def classify(self, features: Features) -> dict[Lesson, float]:
        """Returns each lesson's share of the training cases that are like this one. The shares add up to 1."""
        values = [features.get(name, 0) for name in self.features]
        votes: dict[int, float] = {}
        for tree in self.trees:
            leaf = tree.leaf(values)
            for number, count in Counter(leaf).items():
                votes[number] = votes.get(number, 0) + count / len(leaf) / len(self.trees)
        return {self.lessons[number]: share for number, share in votes.items()}

    def save(self, path: Path) -> None:
        replace(path, gzip.compress(self.model_dump_json().encode(), mtime=0))


def file_of(agent: str, folder: Path) -> Path:
    return folder / f"{agent}.json.gz"


def load(path: Path) -> Memory:
    """Reads a fitted file. Raises Refused if it is missing or damaged."""
    return _unpack(read_at_most(path, MAX_BYTES), path)


@cache
def _unpack(packed: bytes, path: Path) -> Memory:
    try:
        content = zlib.decompressobj(wbits=31).decompress(packed, MAX_BYTES)
    except zlib.error as error:
        raise Refused(f"{path} is not a fitted memoriser: {error}") from None
    return parse(Memory, content, path)
