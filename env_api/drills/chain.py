"""The chain from a cause to what the pager and the customers saw, read from the alerts and requests of the history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from warroom.env_api.drills.effects import harmed_journeys
from warroom.env_api.drills.evidence import Evidence
from warroom.env_api.drills.record import Cause, Finding, Symptoms
from warroom.env_api.drills.wording import affected, alert_meaning, journey_name, listed
from warroom.harness.records.history import Tick
from warroom.harness.records.topology import Topology

_LOG_LINE = re.compile(r"[\d:.]+ [A-Z]+ \S+ (.*?)(?: \(x\d+\))?(?: trace=\w+)?")
"""Its group holds the message."""


class Link(BaseModel):
    stage: Literal["cause", "log", "service", "customers", "pager"]
    title: str
    text: str


@dataclass(frozen=True)
class Onset:
    """How things stood when a cause struck."""

    ticks: Sequence[Tick]
    """These came first, before anyone changed anything."""
    page: str
    others: Sequence[Cause]
    """These causes were there too."""
    paging_before: Sequence[str] = ()


def chain(
    cause: Cause, onset: Onset, changes: Sequence[Finding], evidence: Sequence[Evidence], topology: Topology
) -> list[Link]:
    """Returns the links in order. ``changes`` are those with which the reference repaired the cause."""
    symptoms = _symptoms(cause, onset, changes)
    summary = " ".join(cause.story.partition("\n\n")[0].split())
    return [
        Link(stage="cause", title=cause.places[0] if cause.places else cause.name, text=summary),
        *_first_logged(evidence),
        *_through_services(cause.target, symptoms.alerts, topology),
        Link(stage="customers", title="Customers", text=_customers(symptoms, onset, changes, topology)),
        Link(stage="pager", title="The pager", text=_pager(cause, symptoms, onset)),
    ]


def _symptoms(cause: Cause, onset: Onset, changes: Sequence[Finding]) -> Symptoms:
    """Returns the symptoms that are this cause's doing.

    A cause that is alone has them all. Among several, it has what its reference repair mended, and the alerts that
    are typical of its family. A backlog may clear during the next repair, so another family's alerts are left out.
    """
    paged = {alert for tick in onset.ticks for alert in tick.paging}
    cleared = {alert for each in changes for alert in each.mended.alerts}
    if not onset.others:
        return Symptoms(alerts=sorted(paged), journeys=sorted(harmed_journeys(onset.ticks)))
    of_others = {alert for other in onset.others for alert in other.alerts if not alert.startswith("HighErrorRate")}
    typical = {*cause.alerts} & paged.difference(onset.paging_before)
    return Symptoms(
        alerts=sorted(typical | (cleared - of_others.difference(cause.alerts))),
        journeys=sorted({journey for each in changes for journey in each.mended.journeys}),
    )


def _first_logged(evidence: Sequence[Evidence]) -> list[Link]:
    for each in evidence:
        if each.logged_by and (lines := [found[1] for line in each.excerpt if (found := _LOG_LINE.fullmatch(line))]):
            return [Link(stage="log", title=f"The log of {each.logged_by}", text=lines[-1])]
    return []


def _through_services(origin: str, alerts: Sequence[str], topology: Topology) -> list[Link]:
    """Orders the alerting services from the fault towards the entry, and says how each is tied to one before it."""
    calls = {service.name: service.calls for service in topology.services}
    links, passed = [], [origin]
    for name in dict.fromkeys((origin, *reversed(calls))):
        own = [alert_id for alert_id in alerts if alert_id.partition(":")[2] == name]
        if not own:
            continue
        if callees := [each for each in dict.fromkeys(passed) if each in calls.get(name, ())]:
            tie = f"It calls {listed(callees)}. "
        else:
            tie = f"It is used by {origin}. " if name in calls.get(origin, ()) else ""
        fired = listed(alert_meaning(alert_id, topology) for alert_id in own)
        links.append(Link(stage="service", title=name, text=f"{tie}{fired} fired."))
        passed.append(name)
    return links


def _customers(symptoms: Symptoms, onset: Onset, changes: Sequence[Finding], topology: Topology) -> str:
    if not symptoms.journeys:
        if not harmed_journeys(onset.ticks):
            return "No request failed at first."
        if changes and not changes[-1].left_harm:
            return "It failed no request."
        return "Its share of the failed requests cannot be told from that of the other faults."
    if onset.others:  # The counts would include what the other faults did.
        names = dict.fromkeys(journey_name(each, topology) for each in symptoms.journeys)
        return f"Until it was repaired, {listed(names)} went wrong."
    statuses = sorted({each.status for tick in onset.ticks for each in tick.requests if each.outcome == "failed"})
    answers = listed(str(status) if status else "no answer" for status in statuses)
    told = {
        f"failed, with {answers}": affected(onset.ticks, ["failed"], topology),
        "got a wrong answer that looked like success": affected(onset.ticks, ["wrong"], topology),
        "showed another customer's data": affected(onset.ticks, ["leaked"], topology),
    }
    return " ".join(f"At first, {requests} {what}." for what, requests in told.items() if requests)


def _pager(cause: Cause, symptoms: Symptoms, onset: Onset) -> str:
    names = listed(dict.fromkeys(each.partition(":")[0] for each in symptoms.alerts))
    if any(alert in tick.paging for tick in onset.ticks for alert in symptoms.alerts):
        return f"It paged for {names}."
    if names:
        return f"It did not page at first. It shows as {names} in time, or once the faults in front of it are mended."
    if cause.ticket and cause.ticket in onset.page:
        return f"No alert paged for it. A ticket said: “{cause.ticket}”"
    return "Neither an alert nor a ticket of its own told of it."
