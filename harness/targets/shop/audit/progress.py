"""How far a repair that fell short has come: the share of the harm stopped, and of the books mended."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from warroom.harness.records.history import Tick

Amounts = Mapping[Any, int]


@dataclass(frozen=True)
class Gaps:
    """Where the books are wrong at one moment."""

    errors: Mapping[str, Amounts]
    """The accounts and the cards are wrong by so many cents, and each missing webhook or settlement counts as 1."""
    corrections: Mapping[str, Amounts]
    """The responder has moved the accounts and the cards this far."""


def harm_done(ticks: Iterable[Tick], before: Gaps, after: Gaps) -> set[str]:
    """Names each kind of harm that was done in these ticks. A wrong ledger explains any wrong balance."""
    found = set()
    for tick in ticks:
        found |= {each.journey for each in tick.requests if each.outcome != "ok"} | set(tick.paging)
    for kind, errors in after.errors.items():
        if any(cents and cents != before.errors[kind].get(name) for name, cents in errors.items()):
            found.add(kind)
    return found - {"balance"} if any(after.errors["ledger"].values()) else found


def stopped_share(paged: set[str], going_on: set[str]) -> float | None:
    """Returns the share of the kinds of harm that were being done at the page, and no longer in the hold."""
    return len(paged - going_on) / len(paged | going_on) if paged else None


def mended_share(at_page: Gaps, at_end: Gaps) -> float | None:
    """Returns the mean share that has been put right, of each kind of record that the incident damaged."""
    shares = []
    for kind, errors in at_end.errors.items():
        if kind in at_end.corrections:
            corrections = at_end.corrections[kind]
            left = sum(map(abs, errors.values()))
            whole = sum(abs(errors.get(name, 0) - corrections.get(name, 0)) for name in {*errors, *corrections})
        else:
            left, whole = len(at_page.errors[kind].keys() & errors.keys()), len(at_page.errors[kind])
        if whole:
            shares.append(max(0, 1 - left / whole))
    return fmean(shares) if shares else None
