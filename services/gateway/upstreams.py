"""Calls to the services behind the gateway: weighted round robin, with a breaker for each instance."""

import asyncio
import contextlib
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from warroom.services.address import parse
from warroom.services.common.log import traceparent
from warroom.services.common.web import Rejected, Service

BREAKER_S = 60
PROBE_DEADLINE = aiohttp.ClientTimeout(total=120)


def http_session(address: str) -> aiohttp.ClientSession:
    connector: aiohttp.BaseConnector
    if isinstance(place := parse(address), Path):
        connector, address = aiohttp.UnixConnector(str(place), keepalive_timeout=86_400), "localhost"
    else:
        connector = aiohttp.TCPConnector(keepalive_timeout=86_400)
    return aiohttp.ClientSession(
        f"http://{address}",
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None),
    )


async def _probe(session: aiohttp.ClientSession) -> None:
    with contextlib.suppress(aiohttp.ClientError, TimeoutError):
        async with session.get("/healthz", headers={"connection": "close"}, timeout=PROBE_DEADLINE):
            pass


@dataclass
class Breaker:
    """Opens at a timeout. It stays open for a minute, and then for as long as a health probe is left hanging."""

    open_until: int
    silent_since: float
    probe: asyncio.Task[None]

    async def is_open(self, now: int, timeout_ms: int) -> bool:
        if now >= self.open_until:
            await asyncio.wait([self.probe], timeout=max(0, self.silent_since + timeout_ms / 1000 - time.monotonic()))
        return now < self.open_until or not self.probe.done()


class Upstreams:
    def __init__(self, service: Service) -> None:
        self._host = service.host
        self._sessions: dict[str, aiohttp.ClientSession] = {}
        self._turns: Counter[str] = Counter()
        self._breakers: dict[str, Breaker] = {}

    async def request(
        self, service: str, method: str, path: str, headers: dict[str, str], body: bytes, timeout_ms: int
    ) -> tuple[str, int, bytes]:
        """Calls a service's next instance, and returns that instance's name, the status and the body."""
        rota = [peer for peer in self._host.endpoints()[service] for _ in range(peer["weight"])]
        if not rota:
            raise Rejected(503, f"{service} has no instance to take traffic")
        self._turns[service] += 1
        peer = rota[self._turns[service] % len(rota)]
        name, address = peer["name"], peer["address"]
        if breaker := self._breakers.get(name):
            if await breaker.is_open(self._host.now(), timeout_ms):
                raise Rejected(504, f"{name} timed out a moment ago; its breaker is open")
            if self._breakers.get(name) is breaker:  # Another request may have closed it, or opened a new one.
                del self._breakers[name]
        if address not in self._sessions:
            self._sessions[address] = http_session(address)
        started = time.monotonic()
        try:
            async with self._sessions[address].request(
                method,
                path,
                headers=headers | {"traceparent": traceparent()},
                data=body or None,
                timeout=aiohttp.ClientTimeout(total=timeout_ms / 1000),
            ) as response:
                return name, response.status, await response.read()
        except TimeoutError:
            if name not in self._breakers:  # Requests that time out together share one probe.
                probe = asyncio.create_task(_probe(self._sessions[address]))
                self._breakers[name] = Breaker(self._host.now() + BREAKER_S, started, probe)
            raise Rejected(504, f"{name} did not answer in {timeout_ms} ms") from None
        except aiohttp.ClientConnectorError as error:
            raise Rejected(502, f"cannot connect to {name}: {error.strerror}") from None
        except aiohttp.ClientError as error:
            raise Rejected(502, f"lost the connection to {name}: {error}") from None
