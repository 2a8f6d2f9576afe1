"""The agent that reads no code: it reverts one hunk after another, and keeps each revert that helps."""

import re
from collections.abc import Iterator

from warroom.agents.scripted.blind import APPS, DEEPEST_FIRST
from warroom.agents.scripted.change_log import ChangeLog
from warroom.faults.desk import Desk


def _hunks(desk: Desk) -> Iterator[tuple[str, str, str]]:
    """Yields the hunks of the services that alert first, and of their large releases first."""
    log = ChangeLog.parse(desk.look("changes"))
    services = [name for name in DEEPEST_FIRST if name in APPS]
    for service in sorted(services, key=lambda name: (not desk.alerting(service=name), name != "payments")):
        numbers = {
            version: re.findall(r"(?m)^@@ .* hunk (\d+)$", desk.look(f"changes {service} {version}"))
            for version in log.versions(service)
        }
        for version in sorted(numbers, key=lambda each: -len(numbers[each])):
            yield from ((service, version, number) for number in numbers[version])


def _harm(desk: Desk) -> tuple[int, float]:
    """Returns how many alerts page, and the share of requests that fail at the edge."""
    return sum(alert.severity == "page" for alert in desk.observation.alerts), desk.signal("edge", "error_rate")


def revert_each(desk: Desk) -> None:
    """A revert that does no harm stays too, since a silent defect would show no gain. It stops if a page has ended."""
    if not (desk.paging or desk.ticket):
        desk.send("done")
        return
    blamed, paged, harm = [], desk.paging, _harm(desk)
    for service, version, number in _hunks(desk):
        if desk.observation.max_steps - desk.observation.current_step < 5:
            break
        running = desk.version(service)
        desk.do(f"revert {service} {version} {number}")
        desk.wait()  # The revert's own tick has its outage.
        if _harm(desk) > harm:
            desk.do(f"deploy {service} {running}")
        elif _harm(desk) < harm:
            blamed.append(f"release:{service}@{version}")
            harm = _harm(desk)
            if paged and not desk.paging:
                break
    desk.send(f"done {' '.join(blamed)}")
