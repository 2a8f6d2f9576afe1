"""Calls to a Warroom server."""

import os
from typing import Any

import httpx

from warroom.harness.episode.episode import STEP_DEADLINE_S
from warroom.harness.errors import HarnessError, Refused


def client(url: str, headers: dict[str, str] | None = None) -> httpx.Client:
    token = {"Authorization": f"Bearer {value}"} if (value := os.environ.get("WARROOM_TOKEN")) else {}
    try:
        base = url if "://" in url else f"http://{url}"
        return httpx.Client(base_url=base, headers=token | (headers or {}), timeout=STEP_DEADLINE_S + 30)
    except httpx.InvalidURL as error:
        raise Refused(f"{url[:100]!r} is not a URL: {error}") from None


def call(http: httpx.Client, method: str, path: str, **request: Any) -> Any:
    """Returns the JSON that the server answers with.

    Raises Refused if the request was wrong or came at the wrong moment, and HarnessError for any other failure.
    """
    server = http.base_url.netloc.decode()
    try:
        reply = http.request(method, path, **request)
    except httpx.HTTPError as error:
        raise HarnessError(f"no answer from {server}: {error or type(error).__name__}") from error
    try:
        content = reply.json()
        if reply.is_success:
            return content
        detail = content["detail"]
    except (ValueError, KeyError, TypeError):
        detail = reply.text[:200] or reply.reason_phrase
    kind = Refused if reply.status_code in (409, 422) else HarnessError
    raise kind(f"{server} answered {reply.status_code}: {detail}")
