"""Calls to the services behind the gateway: weighted round robin, with a breaker for each instance."""

import asyncio
import contextlib
import time
from collections import Counter
from dataclasses import dataclass

from warroom.services.common.http import CannotConnect, ConnectionLost, HttpClient
from warroom.services.common.log import traceparent
from warroom.services.common.web import Rejected, Service

BREAKER_S = 60
PROBE_DEADLINE_S = 120


async def _probe(client: HttpClient) -> None:
    with contextlib.suppress(OSError):
        await client.request("GET", "/healthz", timeout_s=PROBE_DEADLINE_S)
    client.close()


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
        self._clients: dict[str, HttpClient] = {}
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
        if address not in self._clients:
            self._clients[address] = HttpClient(address)
        started, traced = time.monotonic(), headers | {"traceparent": traceparent()}
        try:
            return name, *await self._clients[address].request(method, path, traced, body, timeout_ms / 1000)
        except TimeoutError:
            if name not in self._breakers:  # Requests that time out together share one probe.
                probe = asyncio.create_task(_probe(HttpClient(address)))
                self._breakers[name] = Breaker(self._host.now() + BREAKER_S, started, probe)
            raise Rejected(504, f"{name} did not answer in {timeout_ms} ms") from None
        except CannotConnect as error:
            raise Rejected(502, f"cannot connect to {name}: {error}") from None
        except ConnectionLost as error:
            raise Rejected(502, f"lost the connection to {name}: {error}") from None
