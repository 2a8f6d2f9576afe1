"""The services, their ports and their folders: declared once, for every runtime."""

from dataclasses import dataclass
from enum import StrEnum


class ServiceName(StrEnum):
    EDGE = "edge"
    GATEWAY = "gateway"
    AUTH = "auth"
    PAYMENTS = "payments"
    WORKER = "worker"
    CACHE = "cache"
    DB = "db"
    REPLICA = "replica"


@dataclass(frozen=True)
class Service:
    port: int
    """The port of the first instance; the next instance takes the next port."""
    config_path: str
    depends_on: tuple[ServiceName, ...] = ()
    memory_limit_mb: int = 192


S = ServiceName
SERVICES = {
    S.EDGE: Service(8080, "/etc/nginx/nginx.conf", (S.GATEWAY,)),
    S.GATEWAY: Service(8101, "/etc/gateway/gateway.toml", (S.AUTH, S.PAYMENTS)),
    S.AUTH: Service(8201, "/etc/auth/auth.toml", (S.CACHE, S.DB)),
    S.PAYMENTS: Service(8301, "/etc/payments/payments.toml", (S.CACHE, S.DB, S.REPLICA)),
    S.WORKER: Service(8401, "/etc/worker/worker.toml", (S.CACHE, S.DB)),
    S.CACHE: Service(6379, "/etc/redis/redis.conf"),
    S.DB: Service(5432, "/etc/postgresql/db.conf", memory_limit_mb=384),
    S.REPLICA: Service(5433, "/etc/postgresql/replica.conf", (S.DB,), memory_limit_mb=384),
}
APPS = (S.GATEWAY, S.AUTH, S.PAYMENTS, S.WORKER)
"""The Python services. Only they have releases and replicas."""
POSTGRES = (S.DB, S.REPLICA)
MAX_REPLICAS = 8
CONFIGS = {declared.config_path: service for service, declared in SERVICES.items()}
NOBODY = 65534
"""The user and group that the servers run as under root."""

DATABASE = "shop"
QUEUE_KEY = "queue:settlements"
DEFERRED_KEY = "queue:deferred"
"""Settlements that wait for a scheduled job to move them to the queue."""

# Relative to the stack's folder.
CLOCK_FILE = "run/clock"
ENDPOINTS_FILE = "run/endpoints.json"
JOBS_FILE = "run/jobs.json"
LOG_FOLDER = "var/log"
EDGE_STATE = "var/lib/edge"
EDGE_PID_FILE = f"{EDGE_STATE}/nginx.pid"


def instance_name(service: ServiceName, number: int = 1) -> str:
    return f"{service}-{number}" if service in APPS else str(service)
