"""Chooses, from the settings, who answers for logs, metrics and traces, and runs what works in the background."""

import asyncio
import contextlib
import hashlib
from collections.abc import Awaitable, Coroutine
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx

from warroom.harness.records.topology import Topology
from warroom.observability.datadog import DatadogLogs, DatadogMetrics, DatadogSpans, api_url
from warroom.observability.kibana import Kibana
from warroom.observability.own_files import OwnFiles
from warroom.observability.prometheus import Prometheus
from warroom.observability.search import LogProvider, MetricProvider, ProviderError, TraceProvider
from warroom.observability.settings import Settings
from warroom.observability.spool import Spool

if TYPE_CHECKING:
    from warroom.observability.log_store import LogStore
    from warroom.observability.shipper import Shipper

FINAL_FLUSH_S = 5
"""A server that is stopping ships its last lines for this long. The rest waits in the spool for the next one."""


async def _problem(check: Awaitable[None]) -> str | None:
    try:
        await check
    except ProviderError as error:
        return str(error)
    return None


def _shipping_status(shipper: "Shipper") -> dict[str, Any]:
    problem = shipper.problem or shipper.retention_problem
    return {
        "ok": not problem,
        "problem": problem,
        "waiting_bytes": shipper.waiting_bytes,
        "lost_bytes": shipper.spool.lost_bytes,
        "refused_lines": shipper.refused_lines,
    }


@dataclass(frozen=True)
class Providers:
    logs: LogProvider
    metrics: MetricProvider
    traces: TraceProvider
    kibana: Kibana | None
    shipper: "Shipper | None"

    async def status(self) -> dict[str, Any]:
        roles = {"logs": self.logs, "metrics": self.metrics, "traces": self.traces, "dashboard": self.kibana}
        in_use = list(dict.fromkeys(filter(None, roles.values())))
        problems = dict(zip(in_use, await asyncio.gather(*(_problem(each.check()) for each in in_use)), strict=True))
        parts: dict[str, Any] = {
            role: {"source": each.name, "ok": not problems[each], "problem": problems[each]} if each else None
            for role, each in roles.items()
        }
        parts["shipping"] = _shipping_status(self.shipper) if self.shipper else None
        return {"ok": all(part["ok"] for part in parts.values() if part), **parts}


def _in_background(running: contextlib.AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    task = asyncio.create_task(work)
    running.push_async_callback(asyncio.wait, [task])
    running.callback(task.cancel)


def _start_shipping(settings: Settings, running: contextlib.AsyncExitStack) -> "tuple[LogStore, Shipper]":
    from warroom.observability.log_store import LogStore  # The official client is slow to import.
    from warroom.observability.shipper import Shipper

    # Lines that wait for one store must never go to another.
    destination = hashlib.sha256(f"{settings.elasticsearch_url} {settings.index_prefix}".encode()).hexdigest()[:16]
    store = LogStore(settings)
    running.push_async_callback(store.close)
    shipper = Shipper(Spool(settings.warroom_data / "spool" / destination), store)
    _in_background(running, shipper.run())
    running.push_async_callback(shipper.catch_up, FINAL_FLUSH_S)
    return store, shipper


def open_providers(settings: Settings, topology: Topology, running: contextlib.AsyncExitStack) -> Providers:
    """Returns the providers that the settings choose, without waiting for any to answer. They end with ``running``."""

    def client(url: object, **options: Any) -> httpx.AsyncClient:
        http = httpx.AsyncClient(base_url=str(url), **options)
        running.push_async_callback(http.aclose)
        return http

    store, shipper = _start_shipping(settings, running) if settings.elasticsearch_url else (None, None)
    dd_logs = dd_metrics = dd_spans = prometheus = kibana = None
    if settings.dd_api_key or settings.dd_app_key:
        http = client(api_url(settings.dd_site))
        dd_logs = DatadogLogs(http, settings)
        dd_metrics = DatadogMetrics(http, settings)
        dd_spans = DatadogSpans(http, settings)
    if settings.prometheus_url:
        prometheus = Prometheus(client(settings.prometheus_url))
    if settings.kibana_url:
        kibana = Kibana(client(settings.kibana_url, verify=settings.elastic_tls()), settings, topology)
        _in_background(running, kibana.run())
    own = OwnFiles()
    logs, metrics, traces = store or dd_logs or own, prometheus or dd_metrics or own, dd_spans or store or own
    return Providers(logs, metrics, traces, kibana, shipper)
