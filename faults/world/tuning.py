"""The healthy values of settings, and the changes that led to them. Those are as large as any guilty one."""

from random import Random
from typing import NamedTuple

from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.settings import FORMATS
from warroom.harness.targets.shop.stack import Stack

_DAY_S = 86_400
_NOTES = ("Capacity review", "Sync with staging", "Tuning", "Cost review", "Follow the hardening checklist")


class Knob(NamedTuple):
    service: S
    key: str
    today: tuple[object, ...]
    """The stack is healthy with any of these values, and each fault still does its damage."""
    earlier: tuple[object, ...]
    """It served with these too. No default is among them."""


KNOBS = (
    Knob(S.GATEWAY, "upstream_timeout_ms", (1800, 2000, 2200, 2500), (600, 900, 3000)),
    Knob(S.GATEWAY, "retries", (1, 2, 3, 5), (0, 4)),
    Knob(S.GATEWAY, "retry_backoff_s", (5, 30, 60, 120), (300, 900)),
    Knob(S.GATEWAY, "retry_from_status", (500, 502), (503, 600)),
    Knob(S.GATEWAY, "client_limit_per_minute", (10, 12, 15, 20), (30, 45, 60)),
    Knob(S.AUTH, "db_pool_size", (1, 2, 4, 8, 12), (16, 24, 32)),
    Knob(S.AUTH, "db_lock_timeout_ms", (5, 10, 25, 40), (100, 250)),
    Knob(S.AUTH, "token_ttl_s", (3 * _DAY_S, 7 * _DAY_S, 14 * _DAY_S, 30 * _DAY_S), (21 * _DAY_S, 28 * _DAY_S)),
    Knob(S.PAYMENTS, "db_pool_size", (3, 4, 6, 8), (16, 24, 32)),
    Knob(S.PAYMENTS, "db_lock_timeout_ms", (20, 25, 30), (100, 250)),
    Knob(S.PAYMENTS, "cache_ttl_s", (120, 300, 900, 1800), (0, 30, 3000)),
    Knob(S.PAYMENTS, "provider_timeout_ms", (1200, 1400, 1500), (2500, 3000)),
    Knob(S.WORKER, "batch_size", (60, 80, 100, 150), (20, 200)),
    Knob(S.WORKER, "webhook_batch_size", (80, 120, 200), (400, 500)),
    Knob(S.WORKER, "db_pool_size", (2, 3, 4, 10), (16, 24)),
    Knob(S.CACHE, "maxmemory", ("16mb", "20mb", "24mb"), ("12mb", "22mb")),
    Knob(S.CACHE, "maxmemory-policy", ("noeviction", "volatile-lru"), ("volatile-ttl", "volatile-lfu")),
    Knob(S.DB, "work_mem", ("256kB", "1MB", "2MB"), ("4MB", "8MB")),
    Knob(S.DB, "random_page_cost", (1.1, 1.2), (1, 1.5, 2)),
    Knob(S.REPLICA, "random_page_cost", (1.1, 4, 40), (1, 1.5, 2)),
    Knob(S.REPLICA, "work_mem", ("256kB", "1MB", "4MB"), ("2MB", "8MB")),
    Knob(S.EDGE, "client_max_body_size", ("4k", "16k", "64k"), ("256k", "1m")),
    Knob(S.EDGE, "proxy_read_timeout", ("6s", "8s"), ("30s", "60s")),
    Knob(S.EDGE, "worker_connections", (128, 256), (512, 1024)),
)


def config_note(rng: Random) -> str:
    """Draws a config change's note. Harmless and harmful changes share one list, so that a note gives nothing away."""
    return rng.choice(_NOTES)


def draw_values(recent: list[Knob], rng: Random) -> dict[Knob, object]:
    """Draws today's values. A server would have to reload, so of its settings only the ``recent`` ones are drawn."""
    return {knob: rng.choice(knob.today) for knob in KNOBS if knob.service in APPS or knob in recent}


def record_changes(stack: Stack, recent: list[Knob], rng: Random) -> None:
    """Enters a change from an earlier value to today's in the change log, for each of these settings."""
    for service, key, _, earlier in recent:
        now = stack.config(service)
        before = FORMATS[service].with_value(now, key, str(rng.choice(earlier)))
        stack.record_config(service, before, now, config_note(rng))
