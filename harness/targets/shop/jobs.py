"""The worker's scheduled jobs."""

import orjson

from warroom.harness.errors import HarnessError, StateRefused
from warroom.harness.targets.shop.files import Files
from warroom.services.conventions import JOBS_FILE

LONGEST_PERIOD_S = 3600


class Jobs:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.periods_s: dict[str, int] = {}
        self.paused: set[str] = set()
        self._publish()

    def add(self, name: str, source: str, every_s: int) -> None:
        """Schedules a job. ``source`` defines ``async def run(service, db, cache)``, which the worker calls."""
        if every_s > LONGEST_PERIOD_S:
            raise HarnessError(f"a job's period must be at most {LONGEST_PERIOD_S} s, or the hold would miss it")
        self._files.write(f"/opt/jobs/{name}.py", source)
        self.periods_s[name] = every_s
        self._publish()

    def pause(self, name: str, paused: bool) -> None:
        if name not in self.periods_s:
            raise StateRefused(f"unknown job {name!r}; choose from: {', '.join(sorted(self.periods_s)) or 'none'}")
        self.paused = self.paused | {name} if paused else self.paused - {name}
        self._publish()

    def source(self, name: str) -> str:
        return self._files.read(f"/opt/jobs/{name}.py")

    def _publish(self) -> None:
        jobs = [{"name": name, "every_s": s, "paused": name in self.paused} for name, s in self.periods_s.items()]
        self._files.write(JOBS_FILE, orjson.dumps(jobs).decode())
