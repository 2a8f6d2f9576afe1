"""Suites: frozen lists of held-out incidents, so that results from different people can be compared."""

from dataclasses import dataclass

from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import Refused


@dataclass(frozen=True)
class Suite:
    """Each task on each seed, with the default reset options. To change a suite, raise its version."""

    name: str
    version: int
    catalogue_version: int
    """The seeds mean the same incidents only under this version."""
    tasks: tuple[str, ...]
    seeds: range

    @property
    def id(self) -> str:
        return f"{self.name}-{self.version}"

    def incidents(self) -> list[tuple[str, int]]:
        return [(task, seed) for seed in self.seeds for task in self.tasks]


SUITES = (
    Suite("core", 1, 2, ("easy", "medium", "hard"), range(1_000_000, 1_000_050)),
    Suite("expert", 1, 2, ("expert",), range(1_000_000, 1_000_100)),
)


def is_within(suite_id: object, incidents: set[tuple[str, int]]) -> bool:
    """Says whether a suite has that id, and holds each of these tasks and seeds."""
    return any(suite.id == suite_id and incidents.issubset(suite.incidents()) for suite in SUITES)


def find_suite(name: str) -> Suite:
    """Returns the suite of that name or id. Raises Refused if there is none, or if the catalogue has moved on."""
    suite = next((each for each in SUITES if name.strip().lower() in (each.name, each.id)), None)
    if suite is None:
        raise Refused(f"unknown suite {name[:50]!r}; choose from: {', '.join(each.name for each in SUITES)}")
    if suite.catalogue_version != CATALOGUE_VERSION:
        raise Refused(f"{suite.id} is of catalogue version {suite.catalogue_version}, not {CATALOGUE_VERSION}")
    return suite
