"""Logs, metrics and spans from a Datadog account. Warroom only reads there: what it finds is what the account holds.

An application key needs a permission of its own for each of the three, so each is a provider with its own check.
"""

import asyncio
import math
import re
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

import httpx

from warroom.observability.logs import Document, timestamp
from warroom.observability.search import Found, ProviderError, Search, Series, Trace, ask
from warroom.observability.settings import Settings
from warroom.observability.traces import spans

Event = dict[str, Any]

PAGE_SIZE = 1000
MAX_PAGES = 10
SPANS_A_TRACE = 20
"""This many spans are fetched for each trace asked for. Datadog allows few span searches, so there is no second."""
SPAN_CHECK_S = 60
"""A span search that worked answers for the status this long, since Datadog allows only 300 an hour."""
MAX_WAIT_S = 3
DEFAULT_METRIC = "system.cpu.user"
_LEVELS = {
    "debug": "debug",
    **dict.fromkeys(("info", "notice", "ok"), "info"),
    **dict.fromkeys(("warn", "warning"), "warning"),
    **dict.fromkeys(("error", "critical", "alert", "emerg", "emergency"), "error"),
}
"""Each of Datadog's statuses is mapped to Warroom's level."""
_NEEDED_OF_A_SPAN = ("trace_id", "span_id", "start_timestamp", "end_timestamp")


def api_url(site: str) -> str:
    """Returns the API's URL for a site, which is a domain as Datadog's own tools take it, or a proxy's whole URL."""
    return site if "://" in site else f"https://api.{site.lower().removeprefix('app.').removeprefix('api.')}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _term(word: str) -> str:
    """Returns the search term for a word. Free text misses trace ids, so a word like one is looked for in both."""
    if re.fullmatch(r"[0-9a-fA-F]{32}|[0-9a-fA-F]{16}", word):
        ids = [word.lower(), str(int(word[-16:], 16))]  # Many tracers log only the low 64 bits, in decimal.
    elif re.fullmatch(r"[0-9]{1,20}", word):
        ids = [word]
    else:
        return _quoted(word)
    return f"({' OR '.join(f'trace_id:{each}' for each in ids)} OR {_quoted(word)})"


def _filter(search: Search, *more: str) -> dict[str, Any]:
    terms = [f"service:{_quoted(search.service)}"] if search.service else []
    terms += [*more, *map(_term, search.text.split())]
    # Fixed times, since a window that moved between pages would skip events.
    return {"query": " ".join(terms) or "*", "from": timestamp(search.since), "to": timestamp(datetime.now(UTC))}


def _log_line(event: Event) -> Document:
    return {
        "@timestamp": event.get("timestamp"),
        "log.level": _LEVELS.get(str(event.get("status")).lower(), "info"),
        "service.name": event.get("service"),
        "service.node.name": event.get("host"),
        "message": event.get("message", ""),
    }


def _failed(span: Event) -> bool:
    """Returns whether a span failed. The published API gives it no status, so an error's attributes count too."""
    fields = (span.get("attributes") or {}) | (span.get("custom") or {})
    http = fields.get("http")
    server_error = isinstance(http, dict) and str(http.get("status_code")).startswith("5")
    return span.get("status") == "error" or bool(fields.get("error")) or server_error


def _span_line(span: Event) -> Document:
    start, end = (datetime.fromisoformat(span[key]) for key in ("start_timestamp", "end_timestamp"))
    return {
        "@timestamp": timestamp(end),
        "message": span.get("resource_name", ""),
        "service.node.name": span.get("service", ""),
        "span.id": span["span_id"],
        "parent.id": span.get("parent_id"),
        "event.duration": (span.get("custom") or {}).get("duration", (end - start).total_seconds() * 1e9),
        "event.outcome": "failure" if _failed(span) else "success",
    }


def _labels(tags: list[str]) -> dict[str, str]:
    labels = {}
    for tag in tags:
        name, _, value = tag.partition(":")
        labels[name] = value
    return labels


class _Datadog:
    name = "datadog"
    other_services = True

    def __init__(self, http: httpx.AsyncClient, settings: Settings) -> None:
        self._http, self._settings = http, settings

    async def _events(self, kind: str, chosen: dict[str, Any], limit: int) -> Found[Event]:
        events: list[Event] = []
        notes: list[str] = []
        cursor: dict[str, str] = {}
        for _ in range(MAX_PAGES):
            page = {"limit": min(PAGE_SIZE, limit - len(events)), **cursor}
            body: dict[str, Any] = {"filter": chosen, "sort": "-timestamp", "page": page}
            if kind == "spans":
                body = {"data": {"type": "search_request", "attributes": body}}
            answer = await self._ask("POST", f"api/v2/{kind}/events/search", json=body)
            meta = answer.get("meta") or {}
            if meta.get("status") == "timeout":
                raise ProviderError("Datadog's search ran out of time: ask for fewer minutes")
            for warning in meta.get("warnings") or ():
                said = ": ".join(filter(None, (warning.get(key) for key in ("code", "title", "detail"))))
                notes.append(f"Datadog warns that results may be missing: {said[:300]}")
            events += [each.get("attributes") or {} for each in answer.get("data") or ()]
            after = (meta.get("page") or {}).get("after")
            if not after or len(events) >= limit:
                break
            cursor = {"cursor": after}
        else:
            notes.append(f"Datadog has more than the {MAX_PAGES} pages that were read")
        return Found(events[:limit], notes)

    async def _ask(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        api_key, app_key = self._settings.dd_api_key, self._settings.dd_app_key
        if not api_key or not app_key:
            raise ProviderError(f"Datadog needs {'DD_APP_KEY' if api_key else 'DD_API_KEY'} too")
        headers = {"DD-API-KEY": api_key.get_secret_value(), "DD-APPLICATION-KEY": app_key.get_secret_value()}
        try:
            return await ask("Datadog", self._http, method, path, headers=headers, **options)
        except ProviderError as error:
            if error.retry_after_s is None or error.retry_after_s > MAX_WAIT_S:
                raise
            await asyncio.sleep(error.retry_after_s)
        return await ask("Datadog", self._http, method, path, headers=headers, **options)


class DatadogLogs(_Datadog):
    async def check(self) -> None:
        """Raises ProviderError if a search fails or warns.

        A warning is how Datadog says that an index does not exist.
        """
        if notes := (await self.logs(Search(None, limit=1, minutes=1))).notes:
            raise ProviderError(notes[0])

    async def logs(self, search: Search) -> Found[Document]:
        """Searches the standard tier and the Flex tier, since a request names only one."""
        lower = (f"-status:{status}" for status, level in _LEVELS.items() if level in search.lower_levels)
        indexes = [name.strip() for name in self._settings.dd_log_indexes.split(",") if name.strip()] or ["*"]
        chosen: dict[str, Any] = _filter(search, *lower) | {"indexes": indexes}
        standard = await self._events("logs", chosen, search.limit)
        flex = await self._flex_events(chosen, search.limit)
        # The union has a line of both tiers once, and a line that was written twice twice.
        counts = [Counter(tuple(_log_line(event).items()) for event in tier.items) for tier in (standard, flex)]
        lines = [dict(line) for line in (counts[0] | counts[1]).elements()]
        lines.sort(key=lambda line: datetime.fromisoformat(line["@timestamp"] or chosen["from"]), reverse=True)
        return Found(lines[: search.limit], standard.notes + flex.notes)

    async def _flex_events(self, chosen: dict[str, Any], limit: int) -> Found[Event]:
        try:
            return await self._events("logs", chosen | {"storage_tier": "flex"}, limit)
        except ProviderError as error:
            if error.status in (httpx.codes.BAD_REQUEST, httpx.codes.FORBIDDEN):  # The account has no Flex tier.
                return Found([])
            return Found([], [f"Flex logs were not searched: {error}"])


class DatadogSpans(_Datadog):
    _worked_at = -math.inf

    async def check(self) -> None:
        if time.monotonic() - self._worked_at > SPAN_CHECK_S:
            await self.traces(Search(None, limit=1, minutes=1))

    async def traces(self, search: Search) -> Found[Trace]:
        self._worked_at = -math.inf
        found = await self._events("spans", _filter(search), min(PAGE_SIZE, search.limit * SPANS_A_TRACE))
        self._worked_at = time.monotonic()
        lines, notes = defaultdict(list), list(found.notes)
        for span in found.items:
            if all(span.get(key) for key in _NEEDED_OF_A_SPAN):
                lines[span["trace_id"]].append(_span_line(span))
            else:
                notes.append("spans that have no id or no time were left out")
        return Found([Trace(trace_id, spans(each)) for trace_id, each in lines.items()][: search.limit], notes)


class DatadogMetrics(_Datadog):
    async def check(self) -> None:
        await self.metrics(Search(None, minutes=1))

    async def metrics(self, search: Search) -> list[Series]:
        metric = search.text or DEFAULT_METRIC
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]*", metric):  # No metric has such a name.
            await self.check()
            return []
        scope = f"service:{search.service}" if search.service else "*"
        query = {
            "query": f"avg:{metric}{{{scope}}} by {{service}}",
            "from": int(search.since.timestamp()),
            "to": int(datetime.now(UTC).timestamp()),
        }
        answer = await self._ask("GET", "api/v1/query", params=query)
        if answer.get("status") == "error":
            raise ProviderError(f"Datadog refused the query: {answer.get('error')}")
        return [
            Series(
                each.get("metric", metric),
                _labels(each.get("tag_set") or []),
                [(at_ms / 1000, value) for at_ms, value in each.get("pointlist") or () if value is not None],
            )
            for each in answer.get("series") or ()
        ][: search.limit]
