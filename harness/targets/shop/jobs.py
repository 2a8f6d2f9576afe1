"""The scheduled jobs: scripts that the worker runs, and policies that the platform applies."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import orjson

from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.files import Files
from warroom.harness.targets.shop.layout import ServiceName
from warroom.services.conventions import JOBS_FILE

LONGEST_PERIOD_S = 3600


@dataclass(frozen=True)
class Policy:
    """How a service is meant to be, as configuration management keeps it: some settings, a whole file, or SQL."""

    service: ServiceName
    settings: Mapping[str, object] = field(default_factory=dict)
    file: str = ""
    sql: str = ""

    @property
    def text(self) -> str:
        return self.file or self.sql or "\n".join(f"{key} = {value}" for key, value in self.settings.items())

    @property
    def summary(self) -> str:
        return "the whole config file" if self.file else " ".join(self.text.split())


class Jobs:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.periods_s: dict[str, int] = {}
        self.paused: set[str] = set()
        self.policies: dict[str, Policy] = {}
        self._publish()

    def add(self, name: str, work: str | Policy, every_s: int) -> None:
        """Schedules a policy, or a source that defines ``async def run(service, db, cache)`` for the worker to call."""
        if every_s > LONGEST_PERIOD_S:
            raise HarnessError(f"a job's period must be at most {LONGEST_PERIOD_S} s, or the hold would miss it")
        if isinstance(work, Policy):
            self.policies[name] = work
            work = f"# The platform applies this to {work.service}, over any change by hand.\n{work.text.rstrip()}\n"
        self._files.write(self.path(name), work)
        self.periods_s[name] = every_s
        self._publish()

    def pause(self, name: str, paused: bool) -> None:
        if name not in self.periods_s:
            raise StateRefused(f"unknown job {name[:50]!r}; changes lists them")
        self.paused = self.paused | {name} if paused else self.paused - {name}
        self._publish()

    def path(self, name: str) -> str:
        return f"/opt/jobs/{name}.{'policy' if name in self.policies else 'py'}"

    def source(self, name: str) -> str:
        return self._files.read(self.path(name))

    def about(self, service: ServiceName | None) -> list[str]:
        """Returns the names of a service's jobs, or of all, in order."""
        owners = dict.fromkeys(self.periods_s, ServiceName.WORKER)
        owners |= {name: policy.service for name, policy in self.policies.items()}
        return sorted(name for name, owner in owners.items() if service in (None, owner))

    def _publish(self) -> None:
        scripts = {name: period_s for name, period_s in self.periods_s.items() if name not in self.policies}
        jobs = [{"name": name, "every_s": s, "paused": name in self.paused} for name, s in scripts.items()]
        self._files.write(JOBS_FILE, orjson.dumps(jobs).decode())
