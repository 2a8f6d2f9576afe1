"""What the faults that burn the CPU share: helper scripts that look alike, and the search for the busy one."""

from random import Random
from typing import NamedTuple

from warroom.faults.desk import Desk
from warroom.harness.targets.shop.layout import APPS

_NAMES = ("log-shipper", "metrics-relay", "index-builder", "trace-uploader", "usage-export", "config-sync", "dns-probe")
IDLE = '"""Started by hand."""\n\nimport signal\n\n# Woken by a signal when there is work.\nsignal.pause()\n'


class Busy(NamedTuple):
    service: str
    pid: str
    script: str


def names(rng: Random, count: int, service: str) -> list[str]:
    """Draws names for helpers. Harmless and harmful ones share one list, so that a name gives nothing away."""
    return [f"{service}-{name}" for name in rng.sample(_NAMES, count)]


def busiest(desk: Desk) -> Busy | None:
    """Returns the helper that keeps running in a service that pages for its CPU, with the text of its script."""
    for service in APPS:
        if desk.alerting("HighCpu", service):
            for row in desk.rows(f"ps {service}"):
                if row["state"] == "running" and (script := desk.find(r"/opt/tools/\S+", row["command"])):
                    return Busy(service, row["pid"], desk.look(f"cat {script}"))
    return None
