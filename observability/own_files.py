"""The provider that needs nothing set up: the stack's own log files and signals."""

import asyncio
from datetime import UTC, datetime

from warroom.observability.logs import Document, parse_lines, service_of, timestamp
from warroom.observability.search import Found, Search, Series, Trace
from warroom.observability.traces import by_trace, spans


def _matching(documents: list[Document], search: Search, service_fields: tuple[str, ...]) -> list[Document]:
    words, since = search.text.lower().split(), search.since
    return [
        each
        for each in documents
        if (search.service is None or any(each.get(field) == search.service for field in service_fields))
        and each["log.level"] not in search.lower_levels
        and all(word in f"{each['message']} {each.get('trace.id', '')}".lower() for word in words)
        and datetime.fromisoformat(each["@timestamp"]) >= since
    ]


class OwnFiles:
    name = "stack"
    other_services = False

    async def check(self) -> None:
        """Does nothing, since this provider has no server to reach."""

    async def logs(self, search: Search) -> Found[Document]:
        documents = await self._documents(search, search.service)
        found = await asyncio.to_thread(_matching, documents, search, ("service.name",))
        return Found(found[: search.limit])

    async def traces(self, search: Search) -> Found[Trace]:
        documents = [each for each in await self._documents(search, None) if "span.id" in each]
        found = await asyncio.to_thread(_matching, documents, search, ("service.name", "service.target.name"))
        lines = by_trace(documents)
        return Found([Trace(trace_id, spans(lines[trace_id])) for trace_id in list(by_trace(found))[: search.limit]])

    async def metrics(self, search: Search) -> list[Series]:
        if search.subject is None:
            return []
        series: dict[tuple[str, str], Series] = {}
        since_s, wanted = search.since.timestamp(), search.text.lower()
        for at_s, signals in search.subject.signals():
            for service, figures in signals.items():
                for name, value in figures.items():
                    if at_s >= since_s and search.service in (None, service) and wanted in name:
                        each = series.setdefault((name, service), Series(name, {"service": service}, []))
                        each.points.append((at_s, value))
        return [series[key] for key in sorted(series)][: search.limit]

    async def _documents(self, search: Search, service: str | None) -> list[Document]:
        texts = search.subject.log_texts() if search.subject else {}
        now = timestamp(datetime.now(UTC))

        def parse() -> list[Document]:
            documents = [
                document
                for instance, text in texts.items()
                if service in (None, service_of(instance))
                for document in parse_lines(text.split(b"\n"), instance, now)
            ]
            return sorted(documents, key=lambda document: document["@timestamp"])[::-1]

        return await asyncio.to_thread(parse)
