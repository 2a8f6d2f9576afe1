"""What the faults that burn the CPU share: the search for the busy helper."""

from typing import NamedTuple

from warroom.faults.desk import Desk
from warroom.harness.targets.shop.layout import APPS


class Busy(NamedTuple):
    service: str
    pid: str
    script: str


def busiest(desk: Desk) -> Busy | None:
    """Returns the helper that keeps running in a service that pages for its CPU, with the text of its script."""
    for service in APPS:
        if desk.alerting("HighCpu", service):
            for row in desk.rows(f"ps {service}"):
                if row["state"] == "running" and (script := desk.find(r"/opt/tools/\S+", row["command"])):
                    return Busy(service, row["pid"], desk.look(f"cat {script}"))
    return None
