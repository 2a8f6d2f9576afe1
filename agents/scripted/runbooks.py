"""The agent that is told nothing, and follows the faults' runbooks."""

import contextlib

from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.reference import PATIENCE_TICKS, first_claim
from warroom.faults.registry import faults
from warroom.faults.shell_tasks import report_the_code


class _LastStep(Exception):
    pass


class _Thrifty(Desk):
    """Spends the last step on a repair or on the diagnosis, and never on a look or a wait."""

    def _keep_last_step(self) -> None:
        if self.observation.current_step >= self.observation.max_steps - 1:
            raise _LastStep

    def look(self, line: str) -> str:
        if line not in self._seen:
            self._keep_last_step()
        return super().look(line)

    def wait(self) -> None:
        self._keep_last_step()
        super().wait()


def _page_is_disproved(desk: Desk) -> bool:
    """Says whether the errors that page are no customer's: none shows at the edge, and a probe is served."""
    pages = {alert.alert_id for alert in desk.observation.alerts if alert.severity == "page"}
    return pages <= {"HighErrorRate:auth", "HighErrorRate:payments"} and ": 200 " in desk.look("probe GET /balance")


def _try_runbooks(desk: Desk) -> None:
    found: list[type[Fault]] = []
    waits = 0
    while waits <= PATIENCE_TICKS:
        firing = {alert.alert_id for alert in desk.observation.alerts}
        left = [fault for fault in faults().values() if fault not in found]
        left.sort(key=lambda fault: -len(firing & set(fault.family.alerts)) / max(1, len(fault.family.alerts)))
        if claimed := first_claim(desk, left):
            found.append(claimed)
            waits = 0
        elif (desk.paging and not _page_is_disproved(desk)) or desk.backlog():
            desk.wait()
            waits += 1
        else:
            break


def runbook(desk: Desk) -> None:
    """Tries the runbooks without knowing the causes, starting with the families whose alerts fit best."""
    report_the_code(desk)
    thrifty = _Thrifty(desk.observation, desk.send, desk.topology)
    with contextlib.suppress(_LastStep):
        _try_runbooks(thrifty)
    desk.send(f"done {' '.join(thrifty.blamed)}")
