"""Loads the compose stack's shop from outside, and times ``heal``. ``standing_load.py API SHOP [SECONDS] [A_SECOND]``

Each test customer pays and reads its balance in turn. With no A_SECOND, each sends as soon as it has its answer.
"""

import asyncio
import statistics
import sys
import time
from collections import Counter

import orjson
import uvloop
from rig import seconds, show

from warroom.agents import chaos
from warroom.services.common.http import HttpClient
from warroom.services.conventions import TEST_CUSTOMERS, TEST_PASSWORD

AMOUNT_CENTS = 100


class Load:
    def __init__(self, shop: str, for_s: float, a_second: float) -> None:
        self._shop, self._for_s = shop, for_s
        self._pause_s = TEST_CUSTOMERS / a_second if a_second else 0
        self.statuses = Counter[int]()
        self.latencies_ms: list[float] = []
        self.wrong_balances = 0

    async def run(self) -> None:
        await asyncio.gather(*map(self._customer, range(TEST_CUSTOMERS)))

    async def _customer(self, index: int) -> None:
        http, headers = HttpClient(self._shop), dict[str, str]()

        async def send(path: str, body: object = None) -> dict[str, int]:
            started = time.monotonic()
            sent = orjson.dumps(body) if body else b""
            status, answer = await http.request("POST" if body else "GET", path, headers, sent)
            spent_s = time.monotonic() - started
            self.statuses[status] += 1
            self.latencies_ms.append(1000 * spent_s)
            await asyncio.sleep(self._pause_s - spent_s)
            return orjson.loads(answer) if status < 300 else {}

        await asyncio.sleep(self._pause_s * index / TEST_CUSTOMERS)
        token = (await send("/login", {"name": f"test-{index + 1}", "password": TEST_PASSWORD}))["token"]
        headers["authorization"] = f"Bearer {token}"
        due_cents, end_at = (await send("/balance"))["balance_cents"], time.monotonic() + self._for_s
        while time.monotonic() < end_at:
            headers["idempotency-key"] = str(time.time_ns())
            due_cents -= (await send("/payments", {"amount_cents": AMOUNT_CENTS})).get("amount_cents", 0)
            self.wrong_balances += (await send("/balance")).get("balance_cents", due_cents) != due_cents
        http.close()


def main(api: str, shop: str, for_s: str = "20", a_second: str = "0") -> None:
    show("Heal, median of 5", statistics.median(seconds(chaos.heal, api) for _ in range(5)), "s")
    load = Load(shop, float(for_s), float(a_second))
    spent_s = seconds(uvloop.run, load.run())
    beside = f"statuses {dict(load.statuses)}; {load.wrong_balances} wrong balances"
    show("Requests from outside", load.statuses.total() / spent_s, "a second", beside)
    show("Their median latency", statistics.median(load.latencies_ms), "ms")
    started, healthy = time.monotonic(), chaos.is_healthy(api, within_s=120)
    show("Until the stack is healthy" if healthy else "The stack is not healthy after", time.monotonic() - started, "s")


if __name__ == "__main__":
    main(*sys.argv[1:])
