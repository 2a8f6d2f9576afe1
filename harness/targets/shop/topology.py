"""The shop as the rest of Warroom knows it, made from its layout."""

from typing import ClassVar

from warroom.harness.language import action
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import DOWN, AlertRule, Service, ThirdParty, Topology
from warroom.harness.targets.shop import handbook
from warroom.harness.targets.shop.audit.safety_rules import SAFETY_RULES
from warroom.harness.targets.shop.layout import APPS, SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.place_kinds import PLACE_KINDS
from warroom.services.conventions import DEFERRED_KEY, QUEUE_KEY

ALERT_RULES = (
    AlertRule("ServiceDown", "page", tuple(S), DOWN, 0, "instances that should serve and do not answer"),
    AlertRule("HighErrorRate", "page", (S.EDGE, *APPS), "error_rate", 0.02, "share of requests that failed"),
    AlertRule("ConnectionsExhausted", "page", (S.DB,), "connections_percent", 90, "share of connection slots taken"),
    AlertRule("DatabaseHot", "page", (S.DB,), "buffers_per_query", 100, "buffers that the heaviest query reads a call"),
    AlertRule("StorageFilling", "page", (S.DB,), "wal_kept_mb", 8, "MB of WAL that cannot be removed"),
    AlertRule("ReplicationLag", "page", (S.REPLICA,), "lag_bytes", 0, "bytes of WAL that the replica has not replayed"),
    AlertRule("QueueBacklog", "page", (S.CACHE,), "queue_depth", 5, "messages waiting after the workers' turn"),
    AlertRule("WebhooksOverdue", "page", (S.WORKER,), "webhooks_overdue", 0, "webhooks that merchants still wait for"),
    AlertRule(
        "RefundsOverdue", "page", (S.WORKER,), "refunds_overdue", 0, "refunds that have not reached the provider"
    ),
    AlertRule(
        "PayoutsOverdue", "page", (S.WORKER,), "payouts_overdue", 0, "payouts that have not reached the provider"
    ),
    AlertRule("HighMemory", "page", (S.WORKER,), "heap_used_percent", 90, "share of the memory budget in use"),
    AlertRule("HighCpu", "page", APPS, "busy_processes", 0, "processes that run without pause"),
    AlertRule("ClientErrors", "warning", (S.EDGE,), "rejections", 2, "requests turned away with a 4xx"),
    AlertRule(
        "ProviderErrors", "warning", (S.PAYMENTS, S.WORKER), "provider_errors", 0, "failed calls to the provider"
    ),
    AlertRule("CacheMemory", "warning", (S.CACHE,), "maxmemory_percent", 80, "share of maxmemory in use"),
)

TOPOLOGY = Topology(
    title="a payments stack",
    wiring="edge (nginx) -> gateway -> auth and payments -> cache (Redis) and db (Postgres, with a replica); "
    "the worker settles queued payments, and sends refunds, payouts and webhooks. Cards are charged by a provider, "
    "which is another company.",
    services=tuple(
        Service(
            name=each.name,
            calls=each.calls,
            aliases=each.aliases,
            deployable=name in APPS,
            role=each.role,
            config_path=each.config_path,
            headline=each.headline,
            shortcuts=each.shortcuts,
        )
        for name, each in SERVICES.items()
    ),
    actions=tuple(ActionType),
    alert_rules=ALERT_RULES,
    safety_rules=SAFETY_RULES,
    charts={
        "errors": tuple((service, "error_rate") for service in (S.EDGE, *APPS)),
        "latency": tuple((service, "latency_ms") for service in (S.EDGE, S.GATEWAY, S.AUTH, S.PAYMENTS, S.DB)),
        "saturation": (
            (S.DB, "connections_percent"),
            (S.CACHE, "maxmemory_percent"),
            (S.WORKER, "heap_used_percent"),
            (S.GATEWAY, "cpu_percent"),
            (S.PAYMENTS, "cpu_percent"),
        ),
    },
    allowed_rise={
        "db_pool_in_use": 0,
        "replica_pool_in_use": 0,
        "queue_depth": 0,
        "wal_kept_mb": 1,
        "heap_used_percent": 1,
    },
    implied_services={"restart_database": S.DB.value, "scale_workers": S.GATEWAY.value},
    place_kinds=PLACE_KINDS,
    provider=ThirdParty(
        "provider",
        callers=(S.PAYMENTS.value, S.WORKER.value),
        alert="ProviderErrors",
        lists={"Statement": "/statement", "Charges": "/charges", "Deliveries": "/deliveries", "Rates": "/rates"},
    ),
    handbook=tuple(sorted(handbook.pages())),
    journeys={
        "login": "logins",
        "mistype": "logins",
        "balance": "balance checks",
        "pay": "payments",
        "repeat": "retried payments",
        "refund": "refunds",
        "refunds": "lists of refunds",
        "receipt": "receipts",
        "history": "payment histories",
        "mistake": "mistaken requests",
    },
    queue_keys=(QUEUE_KEY, DEFERRED_KEY),
    record_tables=("payments", "ledger_entries", "customers", "merchants", "refunds", "payouts", "outbox"),
    log_searches={
        "provider": ("calls to the card provider", "service.target.name: provider"),
        "refunds": ("refunds and exchange rates", "{message}: (refund or refunds or ppm)"),
        "merchants": ("payouts and webhooks", "{message}: (payout or payouts or webhook or webhooks)"),
    },
)


class Action(action.Action):
    """One thing that a responder does to the shop. Which parameters apply depends on ``action_type``."""

    topology: ClassVar[Topology] = TOPOLOGY
    service: S | None = None
