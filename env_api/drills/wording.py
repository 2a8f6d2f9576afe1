"""Times, counts, alerts and customers' requests, in the words that a drill uses for them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from warroom.harness.records.history import Outcome, Tick
from warroom.harness.records.topology import Topology

MAX_JOURNEYS_NAMED = 3


def when(tick: int, live: bool) -> str:
    return f"{tick // 60:02d}:{tick % 60:02d}" if live else f"step {tick}"


def span(ticks: int, live: bool) -> str:
    return when(ticks, live=True) if live else counted(ticks, "step")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(words: Iterable[str]) -> str:
    """Joins words as a sentence does: a, b and c."""
    *first, last = list(words) or [""]
    return f"{', '.join(first)} and {last}" if first else last


def alert_name(alert_id: str) -> str:
    return alert_id.replace(":", " on ", 1)


def alert_meaning(alert_id: str, topology: Topology) -> str:
    """Returns an alert's name, with what it measures."""
    name = alert_id.partition(":")[0]
    meaning = next((rule.meaning for rule in topology.alert_rules if rule.name == name), "")
    return f"{alert_name(alert_id)} ({meaning})" if meaning else alert_name(alert_id)


def journey_name(journey: str, topology: Topology) -> str:
    return topology.journeys.get(journey, f"{journey} requests")


def affected(ticks: Sequence[Tick], outcomes: Collection[Outcome], topology: Topology) -> str:
    """Counts the requests with these outcomes, as in "9 of 12 payments and 2 of 4 refunds". It is empty for none."""
    sent: Counter[str] = Counter()
    hit: Counter[str] = Counter()
    for tick in ticks:
        for request in tick.requests:
            name = journey_name(request.journey, topology)
            sent[name] += 1
            if request.outcome in outcomes:
                hit[name] += 1
    worst = hit.most_common()
    parts = [f"{count:,} of {sent[name]:,} {name}" for name, count in worst[:MAX_JOURNEYS_NAMED]]
    if others := sum(count for _, count in worst[MAX_JOURNEYS_NAMED:]):
        parts.append(counted(others, "other request"))
    return listed(parts)
