"""What every provider is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Protocol, TypeVar

import httpx

from warroom.harness.records.observation import Signals
from warroom.observability.log_folder import Texts
from warroom.observability.logs import LEVELS, Document
from warroom.observability.traces import Span

DEADLINE_S = 15
Item = TypeVar("Item")


class ProviderError(Exception):
    """A provider that is set did not give an answer. The message names it, and never holds a credential."""

    def __init__(self, message: str, retry_after_s: int | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s
        self.status = status
        """If the provider refused, this is the HTTP status that it gave."""


@dataclass(frozen=True)
class Subject:
    """The one stack that a caller may look at."""

    stack_id: str
    standing: bool
    log_texts: Callable[[], Texts]
    signals: Callable[[], list[tuple[float, Signals]]]
    """This returns the signals of the stack's last ticks, each with its time in seconds since the Unix epoch."""


@dataclass(frozen=True)
class Search:
    subject: Subject | None
    text: str = ""
    """The text is plain words. No provider may read it as its query language."""
    service: str | None = None
    level: str = LEVELS[0]
    limit: int = 50
    minutes: int = 15

    @property
    def since(self) -> datetime:
        return datetime.now(UTC) - timedelta(minutes=self.minutes)

    @property
    def lower_levels(self) -> tuple[str, ...]:
        return LEVELS[: LEVELS.index(self.level)]


@dataclass(frozen=True)
class Series:
    metric: str
    labels: dict[str, str]
    points: list[tuple[float, float]]
    """Each point is a time in seconds since the Unix epoch and a value. The oldest comes first."""


@dataclass(frozen=True)
class Trace:
    trace_id: str
    spans: list[Span]


@dataclass(frozen=True)
class Found(Generic[Item]):
    items: list[Item]
    notes: list[str] = field(default_factory=list)
    """Each note is a reason why the items may be incomplete."""


class Provider(Protocol):
    name: str
    other_services: bool
    """This is true if the provider may hold services that are not the stack's."""

    async def check(self) -> None:
        """Raises ProviderError if it could not answer now."""


class LogProvider(Provider, Protocol):
    async def logs(self, search: Search) -> Found[Document]:
        """Returns the matching lines, newest first."""


class MetricProvider(Provider, Protocol):
    async def metrics(self, search: Search) -> list[Series]: ...


class TraceProvider(Provider, Protocol):
    async def traces(self, search: Search) -> Found[Trace]:
        """Returns the traces in which a span matches, newest first."""


async def ask(provider: str, http: httpx.AsyncClient, method: str, path: str, **options: Any) -> dict[str, Any]:
    """Returns the JSON object that an HTTP API answers with."""
    try:
        response = await http.request(method, path, timeout=DEADLINE_S, **options)
    except httpx.HTTPError as error:
        where = http.base_url.netloc.decode()
        raise ProviderError(f"{provider} at {where} does not answer: {type(error).__name__}: {error}") from None
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        wait = response.headers.get("X-RateLimit-Reset") or response.headers.get("Retry-After", "")
        wait_s = int(wait) if wait.isdecimal() else 60
        raise ProviderError(f"{provider}'s rate limit is used up for {wait_s} s", wait_s)
    if not response.is_success:
        status = response.status_code
        raise ProviderError(f"{provider} answered {status}: {response.text[:300].strip()}", status=status)
    try:
        return {**response.json()}
    except (ValueError, TypeError):
        raise ProviderError(f"{provider} did not answer with a JSON object: is its address right?") from None
