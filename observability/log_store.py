"""Elasticsearch as the log store: its template, its retention, writing to it and searching it."""

import asyncio
import contextlib
import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus
from typing import Any

from elasticsearch import ApiError, AsyncElasticsearch, BadRequestError, TransportError
from elasticsearch.helpers import async_streaming_bulk

from warroom.observability.logs import FIELDS, Document
from warroom.observability.search import DEADLINE_S, Found, ProviderError, Search, Trace
from warroom.observability.settings import DEFAULT_INDEX, Settings
from warroom.observability.spool import Segment
from warroom.observability.traces import by_trace, spans

STACK_FIELD = "labels.stack"
HOUR_FORMAT = "%Y.%m.%d.%H"
MAX_HITS = 10_000
MAX_TEXT_CHARS = 16_000
# The standard analyzer takes "errors.PoolTimeout" for one word, which a search for its second half would miss.
_TEXT = {"type": "text", "analyzer": "pattern"}
_MAPPINGS: dict[str, dict[str, Any]] = {
    **{name: {"type": "keyword", "ignore_above": 1024} for name in (*FIELDS, STACK_FIELD)},
    **{name: {"type": "long", "ignore_malformed": True} for name, kind in FIELDS.items() if kind is int},
    **dict.fromkeys(("message", "error.message", "error.stack_trace"), _TEXT),
    "@timestamp": {"type": "date"},
}


def _flat(source: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in source.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _any_of(*queries: dict[str, Any]) -> dict[str, Any]:
    return {"bool": {"should": queries, "minimum_should_match": 1}}


class LogStore:
    name = "elasticsearch"

    def __init__(self, settings: Settings) -> None:
        url = settings.elasticsearch_url
        assert url
        self.other_services = settings.elasticsearch_log_index != DEFAULT_INDEX
        self._settings, self._names, self._prefix = settings, settings.field_names, settings.index_prefix
        self._where = f"{url.host}:{url.port}"
        login = f"{url.username}:{url.password or ''}@" if url.username else ""
        tls: dict[str, Any] = {"ssl_context": settings.elastic_tls()} if url.scheme == "https" else {}
        self._client = AsyncElasticsearch(
            f"{url.scheme}://{login}{self._where}{url.path}",  # The client assumes no port.
            headers=settings.elastic_headers(),
            request_timeout=DEADLINE_S,
            max_retries=1,
            **tls,
        )

    async def close(self) -> None:
        await self._client.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            busy = error.status_code == 429
            raise ProviderError(f"Elasticsearch answered {str(error)[:300]}", 5 if busy else None) from None
        except TransportError as error:
            cause = error.errors[-1] if error.errors else error.message
            raise ProviderError(f"Elasticsearch at {self._where} does not answer: {str(cause)[:300]}") from None

    # Writing

    async def prepare(self) -> None:
        properties = {self._names.get(name, name): mapping for name, mapping in _MAPPINGS.items()}
        mappings = {"dynamic": False, "properties": properties}
        put_template = partial(
            self._client.indices.put_index_template,
            name=self._prefix.rstrip("-"),
            index_patterns=[f"{self._prefix}*"],
            # Above the built-in templates. Two that overlap may not be equal, and the narrower one must win.
            priority=500 + len(self._prefix),
        )
        with self._explained():
            try:
                shards = {"number_of_shards": 1, "auto_expand_replicas": "0-1"}
                await put_template(template={"settings": shards, "mappings": mappings})
            except BadRequestError:  # Serverless manages shards itself, and refuses these settings.
                await put_template(template={"mappings": mappings})

    async def write(self, segments: Iterable[Segment]) -> int:
        """Returns once each line is stored or refused for good, with the count of the latter. Safe to repeat."""
        refused = 0
        actions = await asyncio.to_thread(lambda: list(self._actions(segments)))  # Episodes share this loop.
        with self._explained():
            async for _, item in async_streaming_bulk(
                self._client,
                actions,
                chunk_size=2000,
                max_chunk_bytes=2**20,
                raise_on_error=False,
                max_retries=3,
                initial_backoff=0.25,
                yield_ok=False,
                refresh=True,
            ):
                outcome = item["create"]
                if outcome["status"] == 400 and "pars" in outcome["error"]["type"]:
                    refused += 1  # The document itself is at fault, and would hold up all others for ever.
                elif outcome["status"] != 409:  # That one came through on an earlier try.
                    raise ProviderError(f"Elasticsearch answered {outcome['status']}: {str(outcome['error'])[:300]}")
        return refused

    def _actions(self, segments: Iterable[Segment]) -> Iterator[dict[str, Any]]:
        for segment in segments:
            # By the segment's time, not the present: an id is unique only within its index.
            index = self._prefix + segment.written_at.strftime(HOUR_FORMAT)
            for document_id, document in segment.documents():
                source = {
                    self._names.get(name, name): value[:MAX_TEXT_CHARS] if isinstance(value, str) else value
                    for name, value in document.items()
                    if name in FIELDS and value != ""
                }
                source[STACK_FIELD] = segment.stack_id
                yield {"_op_type": "create", "_index": index, "_id": document_id, "_source": source}

    async def expire(self) -> None:
        """Deletes the hours that are too old, or too much. The newest stays, whatever its size."""
        settings = self._settings
        oldest = (datetime.now(UTC) - timedelta(hours=settings.elasticsearch_retention_hours)).strftime(HOUR_FORMAT)
        with self._explained():
            sizes = await self._index_sizes()
            own = [name for name in sizes if re.fullmatch(r"\d{4}(\.\d\d){3}", name.removeprefix(self._prefix))]
            kept_bytes = 0
            for place, name in enumerate(sorted(own, reverse=True)):
                kept_bytes += sizes[name]
                if name < self._prefix + oldest or (place and kept_bytes > settings.elasticsearch_retention_mb << 20):
                    await self._client.indices.delete(index=name, ignore_unavailable=True)

    async def _index_sizes(self) -> dict[str, int]:
        """Returns the size in bytes of each index that has Warroom's prefix.

        Serverless has no ``_stats``. Its table of indices is the second choice, as it needs a cluster privilege.
        """
        pattern = f"{self._prefix}*"
        try:
            indices = (await self._client.indices.stats(index=pattern, metric="store")).get("indices", {})
        except ApiError as error:
            if error.status_code != HTTPStatus.GONE:
                raise
            rows: Any = await self._client.cat.indices(index=pattern, h="index,dataset.size", bytes="b", format="json")
            return {row["index"]: int(row.get("dataset.size") or 0) for row in rows}
        return {name: each["primaries"].get("store", {}).get("size_in_bytes", 0) for name, each in indices.items()}

    # Searching

    async def check(self) -> None:
        await self.logs(Search(None, limit=1))

    async def logs(self, search: Search) -> Found[Document]:
        return Found(await self._find(search, self._matching(search, self._names["service.name"]), search.limit))

    async def traces(self, search: Search) -> Found[Trace]:
        are_spans = [{"exists": {"field": name}} for name in ("trace.id", "span.id", "event.duration")]
        matching = self._matching(search, self._names["service.name"], "service.target.name")
        # A user's index may map the field as text, on which the store cannot collapse.
        found = await self._find(search, are_spans + matching, min(MAX_HITS, 20 * search.limit))
        trace_ids = list(by_trace(found))[: search.limit]
        lines = by_trace(await self._find(search, [*are_spans, {"terms": {"trace.id": trace_ids}}], MAX_HITS))
        return Found([Trace(trace_id, spans(lines[trace_id])) for trace_id in trace_ids])

    def _matching(self, search: Search, *service_fields: str) -> list[dict[str, Any]]:
        """Returns the filters of a search. The user's text goes only where the store reads words, never syntax."""
        names = self._names
        lower = [spelling for level in search.lower_levels for spelling in (level, level.upper())]
        if "warning" in lower:
            lower += ["warn", "WARN"]
        filters: list[dict[str, Any]] = [
            {"range": {names["@timestamp"]: {"gte": int(search.since.timestamp() * 1000), "format": "epoch_millis"}}},
            {"bool": {"must_not": {"terms": {names["log.level"]: lower}}}},
        ]
        if search.service:
            fields = (name + ending for name in service_fields for ending in ("", ".keyword"))
            filters.append(_any_of(*({"term": {field: search.service}} for field in fields)))
        if search.text:
            words = {"match_bool_prefix": {names["message"]: {"query": search.text, "operator": "and"}}}
            filters.append(_any_of(words, {"term": {"trace.id": search.text.lower()}}))
        return filters

    async def _find(self, search: Search, filters: list[dict[str, Any]], size: int) -> list[Document]:
        """Returns the matching lines, newest first. It sees the caller's stack, and a user's own lines of no stack."""
        visible: list[dict[str, Any]] = [{"bool": {"must_not": {"exists": {"field": STACK_FIELD}}}}]
        if search.subject:
            visible.append({"term": {STACK_FIELD: search.subject.stack_id}})
        with self._explained():
            answer = await self._client.search(
                index=self._settings.searched_indices,
                query={"bool": {"filter": [_any_of(*visible), *filters]}},
                sort=[{self._names["@timestamp"]: {"order": "desc", "unmapped_type": "date"}}],
                size=size,
                track_total_hits=False,
                allow_partial_search_results=False,
            )
        ecs_names = {theirs: ecs for ecs, theirs in self._names.items()}
        found = [
            (hit["sort"][0], {ecs_names.get(name, name): value for name, value in _flat(hit["_source"])})
            for hit in answer["hits"]["hits"]
        ]
        # The store sorts by milliseconds, and one holds several lines.
        found.sort(key=lambda each: (each[0], str(each[1].get("@timestamp"))), reverse=True)
        return [document for _, document in found]
