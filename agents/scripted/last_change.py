"""The agent that blames the change log: it looks there once, and undoes the likeliest entry."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from warroom.agents.scripted.blind import DEEPEST_FIRST, Fix, apply
from warroom.agents.scripted.change_log import ChangeLog, Entry, growth, version_numbers
from warroom.faults.desk import MAX_RELEASES_BACK, Desk
from warroom.harness.episode.observe import NAMES_TOO

TRIES = 2
"""Par plus one changes cost nothing."""
RECENCY = 0.97
"""An entry keeps this share of its odds for each newer one."""
USUAL_GROWTH = 1.0
"""The logarithm of the factor by which routine tuning moves a setting is about this large."""
FIRST_HUNK_SHARE = 0.5
"""In about this share of guilty releases, the first hunk is the guilty one. No other hunk is as likely."""


@dataclass(frozen=True)
class Suspect:
    place: str
    undo: Fix
    odds: float
    redo: Fix = ()
    """This takes back an undoing that did not help, since customers may need what it undid."""


def _suspicion(desk: Desk, service: str) -> float:
    """Says how strongly the alerts point at a service. Errors travel up, so the deepest that pages counts most."""
    paging = {alert.service for alert in desk.observation.alerts if alert.severity == "page"}
    if service == next((name for name in DEEPEST_FIRST if name in paging), None):
        return 8
    return 3 if desk.alerting(service=service) else 1


def _config_change(desk: Desk, entry: Entry) -> Iterator[Suspect]:
    """Yields the way back from a config change. It is likelier the further it moved a number, or if it set a word."""
    old, new = entry.settings("-"), entry.settings("+")
    if keys := [key for key in old if old[key] != new.get(key)]:
        size = max(abs(growth(old[key], new.get(key, ""))) / USUAL_GROWTH or 3 for key in keys)
        undo = tuple(shlex.join(("set", entry.service, key, old[key])) for key in keys)
        yield Suspect(f"config:{entry.service}/{keys[-1]}", undo, min(size, 4) ** 2)
    elif new and (service := desk.topology.by_name.get(entry.service)):
        key, value = next(iter(new.items()))
        line = f"{key} {value}"
        if ";" in entry.summary.partition(line)[2][:1]:
            undo = (shlex.join(("edit", service.config_path, line, f"# {line}")), f"restart {entry.service}")
            yield Suspect(f"config:{entry.service}/{key}", undo, 9)


def _first_hunks(desk: Desk, log: ChangeLog, service: str) -> Iterator[Suspect]:
    """Yields a revert for each recent release. A rollback would mostly take away what customers depend on."""
    running = desk.version(service)
    earlier = [each for each in log.versions(service) if version_numbers(each) <= version_numbers(running)]
    for version in earlier[:MAX_RELEASES_BACK]:
        odds, place = _suspicion(desk, service) * FIRST_HUNK_SHARE, f"release:{service}@{version}"
        yield Suspect(place, (f"revert {service} {version} 1",), odds, (f"deploy {service} {running}",))


def suspects(desk: Desk, log: ChangeLog) -> list[Suspect]:
    """Returns the entries that can be undone, the likeliest first."""
    is_drawn = NAMES_TOO not in desk.observation.briefing
    deployed = dict.fromkeys(entry.service for entry in log.entries if entry.kind == "deploy" and is_drawn)
    found = [each for service in deployed for each in _first_hunks(desk, log, service)]
    for age, entry in enumerate(log.entries):
        weight = _suspicion(desk, entry.service) * RECENCY**age
        if entry.kind == "config":
            found += [Suspect(each.place, each.undo, each.odds * weight) for each in _config_change(desk, entry)]
        elif entry.kind == "deploy" and not is_drawn:
            # Releases are undone from the newest down, so the one below is only ever the second try.
            depth = log.versions(entry.service).index(entry.version)
            newest = next((each.odds for each in found if each.undo == (f"rollback {entry.service}",)), weight)
            place = f"release:{entry.service}@{entry.version}"
            found.append(Suspect(place, (f"rollback {entry.service}",), newest * 0.9**depth))
    for rank, job in enumerate(log.jobs):
        found.append(Suspect(f"job:{job}", (f"pause {job}",), 0.5 ** (rank + 1)))
    return sorted(found, key=lambda suspect: -suspect.odds)


def last_change(desk: Desk) -> None:
    """Undoes the likeliest entry, and the next if the page goes on. It blames the one that ended the page."""
    if not (desk.paging or desk.ticket):
        desk.send("done")
        return
    likeliest = suspects(desk, ChangeLog.parse(desk.look("changes")))[:TRIES]
    blamed, paged = likeliest[0].place if likeliest else "", desk.paging
    for suspect in likeliest:
        apply(desk, suspect.undo)
        if paged and not desk.paging:
            blamed = suspect.place
            break
        if desk.paging and not desk.observation.error:
            apply(desk, suspect.redo, watch=False)
    desk.send(f"done {blamed}")
