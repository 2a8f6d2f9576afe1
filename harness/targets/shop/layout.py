"""The shop's services, each declared once. Its topology, drivers, settings and containers all follow from this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any, Self

from warroom.harness.records.topology import Role
from warroom.services.conventions import QUEUE_KEY

EDGE_STATE = "var/lib/edge"
EDGE_PID_FILE = f"{EDGE_STATE}/nginx.pid"

_DATABASE_SHORTCUTS = {
    "Sessions": "sql select pid, usename, application_name, state, wait_event, pg_blocking_pids(pid) as blocked_by, "
    "left(query, 70) as query from pg_stat_activity where backend_type = 'client backend'",
    "Locks": "sql select pid, locktype, relation::regclass, mode, granted from pg_locks "
    "where pid is distinct from pg_backend_pid()",
    "Slots": "sql select slot_name, active_pid, temporary, pg_size_pretty(pg_current_wal_lsn() - restart_lsn) "
    "as wal_kept from pg_replication_slots",
    "Fail over": "failover",
}
_REPLICA_SHORTCUTS = {
    "Replication": "sql select application_name, state, sent_lsn, replay_lsn from pg_stat_replication",
    "Rebuild": "rebuild-replica",
}
_CACHE_SHORTCUTS = {"Memory": "redis info memory", "Queue": f"redis lrange {QUEUE_KEY} 0 9"}


class Kind(StrEnum):
    """Each kind of server has one driver."""

    NGINX = auto()
    PYTHON = auto()
    REDIS = auto()
    POSTGRES = auto()


@dataclass(frozen=True)
class Declaration:
    """One service. A Python service's code is in the folder of its name under ``services``."""

    name: str
    kind: Kind
    port: int
    """The first instance listens here, and each further one on the next port."""
    config_path: str
    calls: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    memory_limit_mb: int = 192
    role: Role | None = None
    headline: tuple[str, str] = ("latency_ms", "{} ms")
    shortcuts: Mapping[str, str] = field(default_factory=dict)


class ServiceName(StrEnum):
    """Each member is equal to its service's name, and keeps its declaration as ``declared``."""

    declared: Declaration

    def __new__(cls, declared: Any) -> Self:
        member = str.__new__(cls, declared.name)
        member._value_, member.declared = declared.name, declared
        return member

    EDGE = Declaration("edge", Kind.NGINX, 8080, "/etc/nginx/nginx.conf", calls=("gateway",), aliases=("nginx",))
    GATEWAY = Declaration(
        "gateway",
        Kind.PYTHON,
        8101,
        "/etc/gateway/gateway.toml",
        calls=("auth", "payments"),
        aliases=("api_gateway", "api_workers"),
    )
    AUTH = Declaration("auth", Kind.PYTHON, 8201, "/etc/auth/auth.toml", calls=("cache", "db"))
    PAYMENTS = Declaration(
        "payments", Kind.PYTHON, 8301, "/etc/payments/payments.toml", calls=("cache", "db", "replica")
    )
    WORKER = Declaration(
        "worker",
        Kind.PYTHON,
        8401,
        "/etc/worker/worker.toml",
        calls=("cache", "db"),
        aliases=("queue_service",),
        role="consumer",
    )
    CACHE = Declaration(
        "cache",
        Kind.REDIS,
        6379,
        "/etc/redis/redis.conf",
        aliases=("redis",),
        role="queue",
        headline=("queue_depth", "queue {}"),
        shortcuts=_CACHE_SHORTCUTS,
    )
    DB = Declaration(
        "db",
        Kind.POSTGRES,
        5432,
        "/etc/postgresql/db.conf",
        aliases=("database", "postgres"),
        memory_limit_mb=384,
        role="primary",
        headline=("connections", "{} conns"),
        shortcuts=_DATABASE_SHORTCUTS,
    )
    REPLICA = Declaration(
        "replica",
        Kind.POSTGRES,
        5433,
        "/etc/postgresql/replica.conf",
        calls=("db",),
        memory_limit_mb=384,
        role="standby",
        headline=("lag_bytes", "lag {} B"),
        shortcuts=_REPLICA_SHORTCUTS,
    )


SERVICES = {service: service.declared for service in ServiceName}
APPS = tuple(service for service in ServiceName if service.declared.kind is Kind.PYTHON)
"""Only these Python services have releases and replicas."""
POSTGRES = tuple(service for service in ServiceName if service.declared.kind is Kind.POSTGRES)
CONFIGS = {service.declared.config_path: service for service in ServiceName}


def instance_name(service: ServiceName, number: int = 1) -> str:
    return f"{service}-{number}" if service in APPS else str(service)


def effect_of_edit(service: ServiceName) -> str:
    """Returns the sentence that tells when an edit to a service's config file takes effect."""
    return "It is in effect." if service in APPS else f"It takes effect when {service} restarts."
