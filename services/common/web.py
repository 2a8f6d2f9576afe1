"""A FastAPI app with the access log, traces, metrics and health check that every service has."""

import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import orjson
import prometheus_client
from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from pydantic import BaseModel, ValidationError
from starlette.types import Message, Receive, Scope, Send

from warroom.services.common import pauses
from warroom.services.common.host import Host
from warroom.services.common.log import Log, current_span, error_fields, new_span_id

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]

_BUCKETS_S = (0.002, 0.01, 0.05, 0.25, 1)
_TOTALS = ("http_requests_total", "http_errors_total", "http_rejections_total", "http_request_duration_seconds_sum")

Endpoint = Callable[[Request], Awaitable[Response]]
M = TypeVar("M", bound=BaseModel)


class Rejected(Exception):
    """Ends a request with this status and reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def reply(content: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(content), status, media_type="application/json")


async def read_body(request: Request, model: type[M]) -> M:
    """Rejects a body that does not fit the model with a 422, which names the field and repeats none of its value."""
    try:
        return model.model_validate_json(await request.body())
    except ValidationError as error:
        raise _unfit(error) from None


def read_query(request: Request, model: type[M]) -> M:
    try:
        return model.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise _unfit(error) from None


def _unfit(error: ValidationError) -> Rejected:
    first = error.errors()[0]
    return Rejected(422, f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}")


class _RouteMetrics:
    """The HTTP metrics by method and route. Their totals are kept apart, so that a health check is quick."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.totals = dict.fromkeys(_TOTALS, 0.0)
        self._series: dict[tuple[str, str, int], tuple[list[Counter], Histogram]] = {}
        labels = ["method", "route"]
        self._requests = Counter("http_requests", "Requests served", [*labels, "status"], registry=registry)
        self._errors = Counter("http_errors", "Requests answered with a 5xx", labels, registry=registry)
        self._rejections = Counter("http_rejections", "Requests answered with a 4xx", labels, registry=registry)
        self._duration = Histogram(
            "http_request_duration_seconds", "Time to answer", labels, buckets=_BUCKETS_S, registry=registry
        )

    def _find_series(self, method: str, route: str, status: int) -> tuple[list[Counter], Histogram]:
        """Returns the series that such a request adds to. The route's other counters begin at 0."""
        errors, rejections = self._errors.labels(method, route), self._rejections.labels(method, route)
        counters = [self._requests.labels(method, route, status)]
        if status >= 400:
            counters.append(errors if status >= 500 else rejections)
        return counters, self._duration.labels(method, route)

    def count(self, method: str, route: str, status: int, duration_s: float) -> None:
        failed, rejected = status >= 500, 400 <= status < 500
        if (labels := (method, route, status)) not in self._series:
            self._series[labels] = self._find_series(*labels)
        counters, duration = self._series[labels]
        for counter in counters:
            counter.inc()
        duration.observe(duration_s)
        for name, gain in zip(_TOTALS, (1, failed, rejected, duration_s), strict=True):
            self.totals[name] += gain


class Service:
    """The ASGI application of one instance. Endpoints are added by ``route``."""

    def __init__(self) -> None:
        self.host = Host()
        self.log = Log(self.host)
        self.api = APIRouter()
        self.registry = CollectorRegistry()
        self._routes = _RouteMetrics()
        self._pauses = pauses.Pauses()

    def route(self, path: str, *methods: str) -> Callable[[Endpoint], Endpoint]:
        """Returns a decorator that adds an endpoint. It reads the request itself, without FastAPI's costly solving."""

        def add(endpoint: Endpoint) -> Endpoint:
            async def labelled(request: Request) -> Response:
                request.scope["route_label"] = path
                return await endpoint(request)

            self.api.add_route(path, labelled, methods)
            return endpoint

        return add

    def counter(self, name: str, meaning: str) -> Counter:
        return Counter(name, meaning, registry=self.registry)

    def gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(name, meaning, registry=self.registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/healthz":
            await self._health()(scope, receive, send)
        elif scope["path"] == "/metrics":
            text = b"".join(map(prometheus_client.generate_latest, (self._routes.registry, self.registry)))
            await Response(text, media_type="text/plain; version=0.0.4")(scope, receive, send)
        elif self.host.service != "payments":  # The gateway is public, and must take no mark.
            await self._serve(scope, receive, send)
        elif scope["path"] == pauses.PATH:
            await (await self._pause(scope["method"]))(scope, receive, send)
        elif calls := dict(scope["headers"]).get(pauses.HEADER.encode()):
            with self._pauses.marking(int(calls)):
                await self._serve(scope, receive, send)
        else:
            await self._serve(scope, receive, send)

    async def _pause(self, method: str) -> Response:
        if method == "GET":
            return reply(await self._pauses.has_paused())
        self._pauses.resume()
        return reply({})

    def _health(self) -> Response:
        """Answers with every metric, summed over its labels."""
        self.log.version = self.host.version()
        totals = dict(self._routes.totals)
        for metric in self.registry.collect():
            for sample in metric.samples:
                if not sample.name.endswith("_bucket"):
                    totals[sample.name] = totals.get(sample.name, 0) + sample.value
        return reply(totals)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, reason, span_id = time.perf_counter_ns(), 500, "", new_span_id()
        fields: dict[str, Any] = {"span.id": span_id}
        parent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1").split("-")
        if len(parent) == 4:
            trace_id, fields["parent.id"] = parent[1:3]
        else:
            trace_id = f"{random.getrandbits(128):032x}"
        current_span.set((trace_id, span_id))

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self.api(scope, receive, note_status)
        except Rejected as rejection:
            reason = str(rejection)
            await reply({"error": reason}, rejection.status)(scope, receive, note_status)
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"
            fields |= error_fields(error)
            await Response("Internal Server Error", 500)(scope, receive, note_status)

        duration_ns = time.perf_counter_ns() - started
        failed = status >= 500
        self._routes.count(scope["method"], scope.get("route_label", "unmatched"), status, duration_ns / 1e9)
        level = "info"
        if failed:
            level = "error"
        elif status >= 400:
            level = "warning"
        fields["event.duration"] = duration_ns
        fields["event.outcome"] = "failure" if failed else "success"
        fields["http.response.status_code"] = status
        self.log.write(level, f"{scope['method']} {scope['path']} {status} {reason}".rstrip(), fields)
