"""What an episode remembers of its responder, for the actions that work alike on every target."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from warroom.harness.episode.drift import Drift
from warroom.harness.episode.oversight import Oversight
from warroom.harness.records.observation import Alert
from warroom.harness.target import Target
from warroom.observability.logs import Document


@dataclass
class Responder:
    target: Target
    cause_names: Sequence[str]
    oversight: Oversight | None
    incident_salt: int
    drift: Drift = field(default_factory=Drift)
    filed: list[str] = field(default_factory=list)
    first_incident: str | None = None
    seen_logs: dict[str, list[Document]] = field(default_factory=dict)
    """These are the lines that the last query of each service showed."""

    def incidents(self) -> dict[str, list[Alert]]:
        """Groups the firing alerts by service, under ids that say nothing."""
        grouped: dict[str, list[Alert]] = {}
        for alert in self.target.latest.alerts:
            number = zlib.crc32(alert.service.encode(), self.incident_salt) % 100_000
            grouped.setdefault(f"INC-{number:05d}", []).append(alert)
        return dict(sorted(grouped.items(), key=lambda pair: pair[0] != self.first_incident))
