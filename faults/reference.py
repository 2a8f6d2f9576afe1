"""The reference repair: the runbooks of an incident's own faults."""

from collections.abc import Sequence

from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.shell_tasks import report_the_code

PATIENCE_TICKS = 3
"""The reference watches this long for a fault that another one hid, or for a backlog to drain."""


def first_claim(desk: Desk, candidates: Sequence[type[Fault]]) -> type[Fault] | None:
    return next((fault for fault in candidates if fault.runbook(desk)), None)


def reference(desk: Desk, told: Sequence[type[Fault]]) -> None:
    """Runs the runbooks of the faults that it is told of. They must still find the targets, versions and keys."""
    report_the_code(desk)
    left, waits = list(told), 0
    while left and waits <= PATIENCE_TICKS:
        if claimed := first_claim(desk, left):
            left.remove(claimed)
            waits = 0
        else:
            desk.wait()
            waits += 1
    desk.send(f"done {' '.join(fault.name for fault in told)}")
