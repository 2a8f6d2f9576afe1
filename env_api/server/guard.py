"""What a request must satisfy before it reaches a route: the token, its origin, its host and its size."""

import asyncio
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 64 * 1024
MAX_UPLOAD_BYTES = 32 * 2**20
"""This larger limit applies to the war room's viewer, which takes a saved history."""
UPLOADS_AT_ONCE = 4
"""Uploads beyond this many wait unread, and so take no memory."""
UPLOAD_DEADLINE_S = 300
COOKIE = "warroom_token"
OPEN_PATHS = ("/health", "/ping")
PLAYERS_PATHS = ("/play", "/play/step", "/play/mcp")
"""These routes ask for a player's token, in place of the server's."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, hosts: set[str] | None) -> None:
        """Guards an app. ``hosts`` are the names that it answers to beside loopback ones, and None stands for any."""
        self._app, self._token, self._hosts = app, token, hosts
        self._uploads = asyncio.Semaphore(UPLOADS_AT_ONCE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if answer := self._intercept(HTTPConnection(scope)):
            return await answer(scope, receive, send)
        if scope["type"] == "websocket":
            return await self._app(scope, receive, send)
        if scope["path"] != "/drills/viewer":
            return await self._serve(scope, receive, send, MAX_BODY_BYTES)
        async with self._uploads:
            await self._serve(scope, receive, send, MAX_UPLOAD_BYTES, UPLOAD_DEADLINE_S)

    async def _serve(self, scope: Scope, receive: Receive, send: Send, limit: int, within_s: int | None = None) -> None:
        body, more = bytearray(), True
        try:
            async with asyncio.timeout(within_s):
                while more and len(body) <= limit:
                    message = await receive()
                    if message["type"] == "http.disconnect":
                        return
                    body += message.get("body", b"")
                    more = message.get("more_body", False)
        except TimeoutError:
            return await _refusal(408, f"the body did not arrive within {within_s} s")(scope, receive, send)
        if len(body) > limit:
            return await _refusal(413, f"a request's body holds at most {limit} bytes")(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            # A page can point its own name at 127.0.0.1, and would then be of the same origin.
            name = urlsplit(f"//{host}").hostname or ""
            if self._hosts is not None and not is_loopback(name) and name not in self._hosts:
                return _refusal(403, "this server answers only to loopback, and to the names in WARROOM_HOSTS")
            if origin is not None and urlsplit(origin).netloc.lower() != host.lower():
                return _refusal(403, "requests from another origin are refused")
            # An image or a link on another site sends no Origin, and a GET can end an episode.
            if request.headers.get("sec-fetch-site") in ("cross-site", "same-site") and request.scope["path"] != "/":
                return _refusal(403, "requests from another site are refused")
        except ValueError:
            return _refusal(403, "the Host or Origin header is malformed")
        if not self._token or request.scope["path"] in (*OPEN_PATHS, *PLAYERS_PATHS):
            return None
        in_query = request.query_params.get("token", "")
        offers = (request.headers.get("authorization", "").removeprefix("Bearer "), request.cookies.get(COOKIE, ""))
        if not any(hmac.compare_digest(each.encode(), self._token.encode()) for each in (*offers, in_query)):
            return _refusal(401, "this server needs its WARROOM_TOKEN: send Authorization: Bearer TOKEN, or ?token=")
        if in_query and request.scope["type"] == "http" and request.scope["path"] == "/":
            rest = request.url.remove_query_params("token").query
            answer = RedirectResponse(f"/?{rest}" if rest else "/")
            answer.set_cookie(COOKIE, self._token, httponly=True, samesite="lax")
            return answer
        return None


def _refusal(status: int, why: str) -> Response:
    return JSONResponse({"detail": why}, status)
