"""The shop's client for the card provider."""

import hmac
from collections.abc import Callable
from typing import Any

import orjson
from pydantic import Field

from warroom.services.common import pauses
from warroom.services.common.http import HttpClient
from warroom.services.common.stores import StoreSettings
from warroom.services.common.web import Service
from warroom.services.conventions import PROVIDER

MAX_REASON_CHARS = 200


class ProviderSettings(StoreSettings):
    provider_secret: str = Field("sk_live_4e9a17c2", pattern=r"^[!-~]{1,100}$")
    provider_timeout_ms: int = Field(1500, ge=1, le=3000)


class ProviderError(Exception):
    """The provider refused a call, or gave no answer. In the second case it may have acted all the same."""

    def __init__(self, status: int | None, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def signature(secret: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), body, "sha256").hex()


class Provider:
    def __init__(self, service: Service, config: Callable[[], ProviderSettings]) -> None:
        self._service, self._config = service, config
        self._clients: dict[str, HttpClient] = {}
        self._calls = service.counter("provider_calls", "Calls to the card provider")
        self._errors = service.counter("provider_errors", "Calls that the card provider refused or did not answer")

    async def get(self, purpose: str, path: str) -> Any:
        return await self._call(purpose, "GET", path, {}, b"")

    async def post(self, purpose: str, path: str, form: Any = None, *, key: str = "", signed_with: str = "") -> Any:
        """Sends a form. With a ``key``, the provider acts once however often it is sent."""
        body = orjson.dumps(form)
        headers = {"idempotency-key": key} if key else {}
        if signed_with:
            headers["x-signature"] = signature(signed_with, body)
        return await self._call(purpose, "POST", path, headers, body)

    async def _call(self, purpose: str, method: str, path: str, headers: dict[str, str], body: bytes) -> Any:
        await pauses.before_call()
        self._calls.inc()
        with self._service.log.span(purpose, PROVIDER):
            try:
                return await self._exchange(method, path, headers, body)
            except ProviderError:
                self._errors.inc()
                raise

    async def _exchange(self, method: str, path: str, headers: dict[str, str], body: bytes) -> Any:
        config, address = self._config(), self._service.host.address(PROVIDER)
        if address not in self._clients:
            self._clients[address] = HttpClient(address)
        headers = headers | {"authorization": f"Bearer {config.provider_secret}"}
        timeout_ms = config.provider_timeout_ms
        try:
            status, answer = await self._clients[address].request(method, path, headers, body, timeout_ms / 1000)
        except TimeoutError:
            raise ProviderError(None, f"the provider gave no answer in {timeout_ms} ms") from None
        except OSError as error:
            raise ProviderError(None, f"cannot reach the provider: {error}") from None
        if status >= 400:
            reason = answer[:MAX_REASON_CHARS].decode(errors="replace")
            raise ProviderError(status, f"the provider answered {status}: {reason}")
        return orjson.loads(answer)
