"""Draws the defects of a generated incident from the corpus."""

from collections import Counter
from itertools import chain
from random import Random

from warroom.faults.families import Family
from warroom.faults.generated.defect import Defect, corpus
from warroom.faults.generated.fault import complaint_of, is_held_out
from warroom.faults.generated.mechanisms import MECHANISMS
from warroom.faults.generated.releases import has_room
from warroom.harness.records.history import Level
from warroom.harness.targets.shop.layout import ServiceName as S

COUNTS = {1: 0.05, 2: 0.15, 3: 0.8}
"""This is the share of incidents that have so many defects."""
SHARES = {
    Family.CODE: 0.42,
    Family.HIDDEN_STATE: 0.18,
    Family.RACE: 0.16,
    Family.GRAY: 0.13,
    Family.ENDED: 0.08,
    Family.CONFIG: 0.03,
}
ENDED_SHARE = 0.9
"""In this share of incidents, the second defect is one that has ended, and that the ticket does not lead to."""
QUIET_SHARE = 0.9
"""In this share, the third is one that neither pages nor shows in the books."""
QUIET_RACE_SHARE = 0.6
"""In this share, that quiet defect is a race if one fits."""
IN_THE_BOOKS = 3
"""A defect that damages the books is drawn this many times as often as another of its family."""
_RACED = {"pay", "refund", "balance"}


def _hides(defect: Defect, other: Defect) -> bool:
    """Says whether the first might keep the other from doing any damage, and so from being found."""
    if defect.change and other.change and defect.change.bypasses(other.change):
        return True
    if defect.settings.get("capture_at_once") and depends_on_late_capture(other):
        return True
    stops_races = MECHANISMS[other.mechanism].races and _RACED & set(defect.findings.failing)
    stops_orders = defect.service in (S.WORKER, S.DB) or {"login", "pay", "refund"} & set(defect.findings.failing)
    return defect.findings.pages and not defect.ended_by and bool((other.ended_by and stops_orders) or stops_races)


def depends_on_late_capture(defect: Defect) -> bool:
    """Says whether it might do nothing if cards were captured at once."""
    return defect.module in ("cards", "settlement", "payments") and not defect.settings


def _goes_with(defect: Defect, other: Defect) -> bool:
    """Says whether each can be undone by itself, and neither keeps the other from leaving its evidence."""
    if _hides(defect, other) or _hides(other, defect):
        return False
    if defect.change and other.change:
        return defect.name != other.name and defect.change.is_clear_of(other.change, same_release=True)
    return bool(defect.change or other.change) or (not {defect.module, *defect.places} & {other.module, *other.places})


def _fits(defect: Defect, chosen: list[Defect]) -> bool:
    if not all(_goes_with(defect, other) for other in chosen):
        return False
    changes = [each.change for each in (defect, *chosen) if each.change and each.service is defect.service]
    return len(changes) < 2 or has_room(defect.service, changes)


def _shows_in_the_books(defect: Defect) -> bool:
    return bool(defect.findings.aftermath or defect.findings.held_up)


def _is_quiet(defect: Defect) -> bool:
    """Says whether only its wrong answers, its code or a probe can show it."""
    return not (_shows_in_the_books(defect) or defect.findings.pages)


def pick(incident: str, fewest: int, most: int, split: str, level: Level) -> list[Defect]:
    """Returns an incident's defects. The first brings the ticket.

    Each defect draws its own turn, so one that joins the corpus changes few incidents.
    """
    [count] = Random(f"{incident} defects").choices(list(COUNTS), list(COUNTS.values()))
    count = max(fewest, min(most, count))
    allowed = [each for each in corpus() if split == "all" or is_held_out(each) == (split == "test")]
    weights = {each.id: IN_THE_BOOKS if _shows_in_the_books(each) else 1 for each in allowed}
    totals = Counter[Family]()
    for each in allowed:
        totals[MECHANISMS[each.mechanism].family] += weights[each.id]

    def turn(defect: Defect) -> float:
        family = MECHANISMS[defect.mechanism].family
        rate = SHARES[family] * level.family_weights.get(str(family), 1) * weights[defect.id] / totals[family]
        return Random(f"{incident} {defect.id}").expovariate(rate)

    first, *others = sorted(allowed, key=turn)
    chosen, suggested = [first], {complaint_of(first), *first.findings.aftermath}
    others = [each for each in others if each.mechanism != "wrong_status"]  # Too petty to be hunted with no lead.
    ended = [each for each in others if each.ended_by and complaint_of(each) not in suggested]
    quiet = list(filter(_is_quiet, others))
    rng = Random(f"{incident} companions")
    if rng.random() < QUIET_RACE_SHARE:
        quiet.sort(key=lambda each: not MECHANISMS[each.mechanism].races)
    for share, preferred in ((ENDED_SHARE, ended + quiet), (QUIET_SHARE, quiet)):
        for defect in chain(preferred if rng.random() < share else (), others):
            if len(chosen) < count and defect not in chosen and _fits(defect, chosen):
                chosen.append(defect)
                break
    return chosen
