"""The routes under /api: logs, metrics and traces of the caller's own stack, from whichever provider is set."""

import contextlib
import re
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server import telemetry_scrape
from warroom.env_api.server.routes import refuse_unknown_query
from warroom.env_api.server.telemetry_stacks import Stacks
from warroom.env_api.session import Session
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.language import spellings
from warroom.harness.records.topology import Topology
from warroom.observability.logs import LEVELS
from warroom.observability.prometheus import SignalCollector
from warroom.observability.providers import Providers, open_providers
from warroom.observability.search import Provider, ProviderError, Search
from warroom.observability.settings import Settings

CATCH_UP_S = 10
DEMO_TASK = "fault:db_connection_leak"
DEMO_STEPS = 4
NO_STACK = "this session has no stack yet: POST /reset, or POST /api/demo/seed-logs"


class SearchParameters(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    query: str = Field("", max_length=500, description="Plain words; for metrics, part of a name")
    service: str = Field("", max_length=100)
    limit: int = Field(50, ge=1, le=1000)
    minutes: int = Field(15, ge=1, le=7 * 24 * 60)


class LogParameters(SearchParameters):
    level: str = Field(LEVELS[0], max_length=20, description="The lowest level to return")


def _service(given: str, provider: Provider, topology: Topology) -> str | None:
    name = given.lower()
    # Among a user's own services, "redis" may be just that.
    if not name or name in topology.by_name or (name in topology.spellings and not provider.other_services):
        return topology.spellings.get(name)
    if not provider.other_services:
        raise Refused(f"unknown service {given!r}; choose from: {', '.join(topology.by_name)}")
    if not re.fullmatch(r"\w[\w./-]*", given):
        raise Refused(f"{given!r} is no service's name, which holds only letters, digits and . / - _")
    return given


def _level(given: str) -> str:
    level = spellings.LEVELS.get(given.lower(), given.lower() or LEVELS[0])
    if level not in LEVELS:
        raise Refused(f"unknown level {given!r}; choose from: {', '.join(LEVELS)}")
    return level


@contextlib.contextmanager
def _provider_errors() -> Iterator[None]:
    try:
        yield
    except ProviderError as error:
        if error.retry_after_s is None:
            raise HTTPException(502, str(error)) from None
        raise HTTPException(429, str(error), {"Retry-After": str(error.retry_after_s)}) from None


def _with_notes(head: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    distinct = dict.fromkeys(filter(None, (head["note"], *notes)))
    return head | {"note": "; ".join(distinct) or None}


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (
            ": ".join([*(str(name).upper() for name in each["loc"]), each["msg"].removeprefix("Value error, ")])
            for each in error.errors()
        )
        raise Refused("; ".join(problems)) from None


def add_routes(app: FastAPI, sessions: Sessions, providers: Providers, stacks: Stacks) -> None:
    def caller(request: Request, asked: SearchParameters | None = None, *, keep: bool = False) -> Session:
        """Returns the caller's session, in whose running episode the call is noted."""
        refuse_unknown_query(request, type(asked).model_fields if asked else ())
        session = sessions.named(request, keep=keep)
        if session.running:
            session.used_at = time.monotonic()
            given = asked.model_dump(exclude_defaults=True) if asked else {}
            session.episode.note_lookup({"route": request.url.path, **given})
        return session

    async def prepare(request: Request, asked: SearchParameters, provider: Provider) -> tuple[Search, dict[str, Any]]:
        """Returns the search, and the head of its reply."""
        service = _service(asked.service, provider, sessions.application.topology)
        level = _level(asked.level) if isinstance(asked, LogParameters) else LEVELS[0]
        target = stacks.of(caller(request, asked))
        subject = stacks.subject(target) if target else None
        note = None if target or provider.other_services else NO_STACK
        if target and provider.name == "prometheus":
            stacks.show_now(target)
        if target and provider.name == "elasticsearch" and (shipper := providers.shipper):
            target.logs.forward_lines()
            if not await shipper.catch_up(CATCH_UP_S):
                note = f"the newest lines have not reached the store yet: {shipper.problem or 'it is slow'}"
        search = Search(subject, "" if asked.query == "*" else asked.query, service, level, asked.limit, asked.minutes)
        return search, {"source": provider.name, "stack": subject.stack_id if subject else None, "note": note}

    @app.get("/api/logs")
    async def logs(request: Request, asked: Annotated[LogParameters, Query()]) -> dict[str, Any]:
        """Log lines as ECS documents, newest first."""
        search, head = await prepare(request, asked, providers.logs)
        with _provider_errors():
            found = await providers.logs.logs(search)
        return _with_notes(head, found.notes) | {"logs": found.items}

    @app.get("/api/metrics")
    async def metrics(request: Request, asked: Annotated[SearchParameters, Query()]) -> dict[str, Any]:
        """Series of [seconds since the Unix epoch, value]."""
        search, head = await prepare(request, asked, providers.metrics)
        with _provider_errors():
            series = await providers.metrics.metrics(search)
        if not series and search.subject and providers.metrics.name == "prometheus":
            head["note"] = "no such series; Prometheus needs a few seconds for its first sample of a stack"
        return head | {"series": series}

    @app.get("/api/apm")
    async def apm(request: Request, asked: Annotated[SearchParameters, Query()]) -> dict[str, Any]:
        """The traces in which a span matches, newest first."""
        search, head = await prepare(request, asked, providers.traces)
        with _provider_errors():
            found = await providers.traces.traces(search)
        return _with_notes(head, found.notes) | {"traces": found.items}

    @app.get("/api/observability/status")
    async def status(request: Request) -> dict[str, Any]:
        """Which provider serves what, and what is wrong with one that does not answer."""
        caller(request)
        return await providers.status()

    @app.post("/api/demo/seed-logs")
    async def seed_logs(request: Request) -> dict[str, Any]:
        """Plays a real incident on a stack of its own, and loads its logs into the log store."""
        if providers.logs.name == "datadog":
            raise WrongMoment("logs come from Datadog, to which Warroom writes nothing: set ELASTICSEARCH_URL")
        session, demo = caller(request, keep=True), sessions.open()
        try:
            await demo.reset({"task_id": DEMO_TASK, "seed": secrets.randbelow(2**31)})
            for _ in range(DEMO_STEPS):
                await demo.step({"action_type": "noop"})
            target = demo.episode.target
            target.logs.forward_lines()
            lines = sum(text.count(b"\n") for text in target.logs.recent().values())
        finally:
            await sessions.close(demo)
        stacks.note_demo(session, target)
        if (shipper := providers.shipper) and not await shipper.catch_up(3 * CATCH_UP_S):
            raise HTTPException(502, f"the lines wait in the spool: {shipper.problem or 'Elasticsearch is slow'}")
        return {"source": providers.logs.name, "stack": stacks.subject(target).stack_id, "lines": lines}


@contextlib.asynccontextmanager
async def mount(app: FastAPI, sessions: Sessions) -> AsyncIterator[None]:
    async with contextlib.AsyncExitStack() as running:
        settings = read_settings()
        try:
            providers = open_providers(settings, sessions.application.topology, running)
        except OSError as error:
            raise Refused(f"cannot make the log spool {error.filename}: {error.strerror}; set WARROOM_DATA") from None
        stacks = Stacks(sessions, providers)
        sessions.pool.watchers.append(stacks.watch)
        sessions.registry.register(SignalCollector(stacks.for_prometheus))
        add_routes(app, sessions, providers, stacks)
        telemetry_scrape.add_routes(app, sessions)
        yield
