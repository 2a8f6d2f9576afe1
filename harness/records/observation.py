"""What a responder is shown."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Signals = Mapping[str, Mapping[str, float]]
"""The signals of one tick are found by service, and then by name."""
PAGER_SIGNALS = ("requests", "error_rate", "latency_ms", "cpu_percent", "memory_percent")
"""An observation shows only these signals of a service. Any other takes a look."""
Severity = Literal["page", "warning"]


def on_pager(figures: Mapping[str, float]) -> dict[str, float]:
    """Returns those of a service's signals that take no look."""
    return {name: figures[name] for name in PAGER_SIGNALS if name in figures}


class Shown(BaseModel):
    model_config = ConfigDict(frozen=True)


class Alert(Shown):
    alert_id: str
    name: str
    severity: Severity
    service: str
    message: str


class ServiceStatus(Shown):
    name: str
    status: Literal["healthy", "degraded", "down"]
    latency_ms: float | None
    error_rate: float | None
    cpu_percent: float | None
    memory_percent: float | None
    replicas: int
    version: str


class Grade(Shown):
    score: float | None
    status: Literal["graded", "inconclusive"]
    recovered: bool = False
    safe: bool = False
    correctness: float = 0
    efficiency: float = 0
    damage: float = 0
    care: float = 0
    steps: int
    causes: list[str]
    places: list[str] = []
    """These are all the places that count as a diagnosis of one of the causes."""
    reasons: list[str]
    checkpoints: dict[str, float] = {}


class Reward(Shown):
    value: float
    parts: dict[str, float] = {}


class Observation(Shown):
    briefing: str = ""
    alerts: list[Alert] = []
    services_status: list[ServiceStatus] = []
    metrics_summary: dict[str, dict[str, Any]] = {}
    recent_logs: list[dict[str, Any]] = []
    active_incidents: list[str] = []
    current_step: int = 0
    max_steps: int = 0
    damage_score: float = 0
    output: str = ""
    error: str | None = None
    grade: Grade | None = None
