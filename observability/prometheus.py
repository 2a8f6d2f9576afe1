"""A stack's signals as series for Prometheus, and read back from it."""

import math
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

import httpx
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from warroom.observability.prometheus_rules import SIGNAL_PREFIX
from warroom.observability.search import ProviderError, Search, Series, Subject, ask

SESSION_PREFIX = "warroom_session_"
"""The series of sessions' stacks have this prefix, and the stack's id as a label. No rule reads them."""
STEPS = 60


class SignalCollector(Collector):
    """The last tick's signals. One that could not be measured is absent, so that its alert fires."""

    def __init__(self, subjects: Callable[[], Iterable[Subject]]) -> None:
        self._subjects = subjects

    def describe(self) -> list[GaugeMetricFamily]:
        return []

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families: dict[str, GaugeMetricFamily] = {}
        for subject in self._subjects():
            prefix, labels = (SIGNAL_PREFIX, {}) if subject.standing else (SESSION_PREFIX, {"stack": subject.stack_id})
            for _, signals in subject.signals()[-1:]:
                for service, figures in signals.items():
                    for signal, value in figures.items():
                        if (name := prefix + signal) not in families:
                            families[name] = GaugeMetricFamily(name, f"{signal}, as measured in the last tick")
                        families[name].add_sample(name, labels | {"service": service}, value)
        return families.values()


class Prometheus:
    name = "prometheus"
    other_services = False

    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http

    async def check(self) -> None:
        await self._ask("query", {"query": "1"})

    async def metrics(self, search: Search) -> list[Series]:
        subject, wanted = search.subject, search.text.lower()
        # Text with any other character is part of no signal's name, and so never reaches PromQL.
        if subject is None or not re.fullmatch(r"[a-z0-9_]*", wanted):
            await self.check()
            return []
        prefix = SIGNAL_PREFIX if subject.standing else SESSION_PREFIX
        matchers = [f'__name__=~"{prefix}.*{wanted}.*"']
        if not subject.standing:
            matchers.append(f'stack="{subject.stack_id}"')
        if search.service:
            matchers.append(f'service="{search.service}"')
        window_s, end_s = search.minutes * 60, math.ceil(time.time())
        query = {
            "query": f"{{{','.join(matchers)}}}",
            "start": end_s - window_s,
            "end": end_s,
            "step": window_s / STEPS,
        }
        series = [
            Series(
                each["metric"]["__name__"].removeprefix(prefix),
                {"service": each["metric"].get("service", "")},
                [(at_s, float(value)) for at_s, value in each["values"]],
            )
            for each in await self._ask("query_range", query)
        ]
        return sorted(series, key=lambda each: (each.metric, each.labels["service"]))[: search.limit]

    async def _ask(self, route: str, query: dict[str, Any]) -> Any:
        answer = await ask("Prometheus", self._http, "GET", f"api/v1/{route}", params=query)
        if answer.get("status") != "success":
            raise ProviderError(f"Prometheus gave no result: {answer.get('error', 'is PROMETHEUS_URL right?')}")
        return answer["data"]["result"]
