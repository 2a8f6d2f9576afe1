"""Runs the server until it is interrupted."""

import asyncio
import contextlib
import os
import signal
import socket
import sys

import uvicorn
import uvloop

from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.server import telemetry
from warroom.env_api.server.guard import MAX_BODY_BYTES, Guard, is_loopback
from warroom.faults.application import Application
from warroom.harness.errors import HarnessError, Refused

DEFAULT_IDLE_LIMIT_S = 900
WARM_STACKS = {"local": 2, "docker": 1}


class AnnouncedServer(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if not self.started or not sockets:
            raise HarnessError("the server did not start; the cause is above")
        host, port = sockets[0].getsockname()[:2]
        if ":" in host:
            host = f"[{host}]"
        print(f"Warroom is at http://{host}:{port}", flush=True)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise Refused(f"cannot listen on {host}:{port}: {error}; choose another with --port or --host") from None


def _idle_limit_s() -> float:
    text = os.environ.get("WARROOM_IDLE_S") or str(DEFAULT_IDLE_LIMIT_S)
    if not text.isdecimal() or not int(text):
        raise Refused(f"WARROOM_IDLE_S is {text!r}; it takes a whole number of seconds, 1 or more")
    return int(text)


def serve(
    application: Application,
    host: str = "127.0.0.1",
    port: int = 7860,
    open_access: bool = False,
    runtime: str = "local",
    max_sessions: int = 8,
    standing: str | None = None,
) -> None:
    token = os.environ.get("WARROOM_TOKEN") or None
    if not (is_loopback(host) or token or open_access):
        raise Refused(f"anyone who can reach {host} could run sessions: set WARROOM_TOKEN, or pass --open")
    application.tasks()  # A mistake in a plug-in, a task file or a setting shows at the start, not in a request.
    telemetry.read_settings()
    pool = application.pool(runtime, min(WARM_STACKS.get(runtime, 0), max_sessions), max_sessions)
    sessions = Sessions(application, pool, _idle_limit_s(), standing)
    listener = _listen(host, port)
    named = set(os.environ.get("WARROOM_HOSTS", "").lower().replace(",", " ").split())
    hosts = named if named or is_loopback(host) else None

    def build() -> uvicorn.Server:
        # OpenEnv does without Gradio if it cannot import it, which saves seconds and 150 MB.
        sys.modules.setdefault("gradio", None)  # type: ignore[arg-type]
        from warroom.env_api.server.app import create_app

        config = uvicorn.Config(
            Guard(create_app(sessions), token, hosts),
            log_level="warning",
            lifespan="on",
            http="h11",  # httptools would buffer headers of any size, before the token is checked.
            h11_max_incomplete_event_size=MAX_BODY_BYTES,
            ws_max_size=16 * MAX_BODY_BYTES,
            ws_per_message_deflate=False,
            ws_ping_timeout=None,  # A client that is busy generating answers no ping. The idle limit covers the dead.
            timeout_keep_alive=75,
            timeout_graceful_shutdown=2,
        )
        return AnnouncedServer(config)

    async def run() -> None:
        try:
            sessions.pool.top_up()
            server = await asyncio.to_thread(build)  # The first stacks are built meanwhile.
            await sessions.pool.ready()
            await server.serve([listener])
        finally:
            await sessions.pool.close()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvloop.run(run())
