"""Schema drift: in mid-episode the telemetry's fields get new names, as after an upgrade of the pipeline."""

from collections.abc import Mapping
from random import Random
from typing import Any

_LOG_FIELDS = {
    "log.level": ("severity", "log.severity_text", "event.severity"),
    "message": ("msg", "body.text", "event.original"),
    "service.node.name": ("instance", "resource.pod", "host.name"),
}
_METRICS = {
    "error_rate": ("failure_ratio", "http.errors.ratio", "sli.error_fraction"),
    "latency_ms": ("duration_ms", "http.latency.mean_ms", "sli.response_ms"),
    "cpu_percent": ("cpu_pct", "system.cpu.percent"),
    "memory_percent": ("mem_pct", "system.memory.percent"),
    "requests": ("hits", "http.requests.count"),
}
_NEW_NAMES = _LOG_FIELDS | _METRICS


class Drift:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}

    def begin(self, rng: Random) -> str:
        """Gives some fields new names, and returns the change log's account of that."""
        chosen = rng.sample(list(_LOG_FIELDS), 2) + rng.sample(list(_METRICS), 3)
        self.names = {old: rng.choice(_NEW_NAMES[old]) for old in chosen}
        return "telemetry schema v2 (a dot nests): " + ", ".join(f"{old} -> {new}" for old, new in self.names.items())

    def name(self, field: str) -> str:
        return self.names.get(field, field)

    def apply(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        drifted: dict[str, Any] = {}
        for field, value in fields.items():
            *parents, leaf = self.names[field].split(".") if field in self.names else [field]
            holder = drifted
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[leaf] = value
        return drifted
