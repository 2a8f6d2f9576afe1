"""The reference repair: the runbooks of an incident's own faults."""

from collections.abc import Sequence

from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.shell_tasks import report_the_code
from warroom.harness.episode.observe import NAMES_TOO

PATIENCE_TICKS = 3
"""The reference watches this long for a fault that another one hid, or for a backlog to drain."""


def first_claim(desk: Desk, candidates: Sequence[type[Fault]]) -> type[Fault] | None:
    """Returns the first fault whose runbook finds its evidence. One that blames no place is blamed by its name."""
    blamed_before = len(desk.blamed)
    claimed = next((fault for fault in candidates if fault.runbook(desk)), None)
    if claimed and len(desk.blamed) == blamed_before and NAMES_TOO in desk.observation.briefing:
        desk.blamed.append(claimed.name)
    return claimed


def reference(desk: Desk, told: Sequence[type[Fault]]) -> None:
    """Runs the runbooks of the faults that it is told of. They must still find each fault's place."""
    report_the_code(desk)
    if told:
        told[0].forestall(desk)
    left, waits = list(told), 0
    while left and waits <= PATIENCE_TICKS:
        if claimed := first_claim(desk, left):
            left.remove(claimed)
            waits = 0
        else:
            desk.wait()
            waits += 1
    if told:
        told[0].put_right(desk, told)
    desk.send(f"done {' '.join(desk.blamed)}")
