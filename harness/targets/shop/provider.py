"""The card provider as the harness deals with it. It runs outside the shop, where no action can see or stop it."""

import contextlib
import secrets
from collections.abc import AsyncIterator, Callable
from typing import Any

import orjson

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import HOST, LOG_FOLDER, Program, Runtime
from warroom.harness.targets.shop.dues import Row
from warroom.harness.targets.shop.processes import Processes
from warroom.harness.waiting import until
from warroom.services.common.http import Answer, HttpClient
from warroom.services.conventions import PROVIDER
from warroom.services.provider.api import ONCALL, OWNER, SHOP
from warroom.services.provider.forms import MAX_PAGE
from warroom.services.worker.config import WorkerConfig

START_DEADLINE_S = 30


class CardProvider:
    name = PROVIDER
    port = 8501

    def __init__(self, runtime: Runtime, http: Callable[[int], HttpClient]) -> None:
        self._runtime, self._http = runtime, http
        self._keys = {ONCALL: secrets.token_hex(12), OWNER: secrets.token_hex(12)}
        self._read: dict[str, list[Row]] = {}

    async def start(self, processes: Processes) -> None:
        """Opens the shop's account with the keys that its services have by default."""
        runtime, settings = self._runtime, WorkerConfig()
        env = {
            "STACK_ROOT": runtime.inner_root,
            "SERVICE": self.name,
            "INSTANCE": self.name,
            "PROVIDER_KEYS": orjson.dumps(self._keys | {SHOP: settings.provider_secret}).decode(),
            "WEBHOOK_SECRET": settings.webhook_secret,
        }
        argv = ("python", "-m", "warroom.services.provider.api", runtime.listen_address(self.port, HOST))
        program = Program(self.name, HOST, argv, f"{LOG_FOLDER}/.{self.name}", env, (self.port,))
        await processes.start(program, "", hidden=True)
        if not await until(self._answers, START_DEADLINE_S):
            raise HarnessError(f"the card provider did not come up in {START_DEADLINE_S} s")

    async def _answers(self) -> bool:
        try:
            return bool(await self.get("/rates"))
        except OSError:
            return False

    async def call(self, caller: str, method: str, path: str, body: bytes = b"") -> Answer:
        headers = {"authorization": f"Bearer {self._keys[caller]}"}
        return await self._http(self.port).request(method, path, headers, body)

    async def get(self, path: str) -> Any:
        return orjson.loads((await self.call(OWNER, "GET", path)).body)

    async def roll_key(self, secret: str, webhook_secret: str = "") -> None:
        """Gives the services a new API key, and the merchants a new secret if one is given. The old stop working."""
        await self.call(OWNER, "POST", "/keys", orjson.dumps({"secret": secret, "webhook_secret": webhook_secret}))

    async def statement(self) -> list[Row]:
        return await self._whole("/statement")

    async def deliveries(self) -> list[Row]:
        return await self._whole("/deliveries")

    @contextlib.asynccontextmanager
    async def disowning(self) -> AsyncIterator[None]:
        """Counts what the provider is told meanwhile as the responder's doing, even under the services' key."""
        lengths = {path: len(await self._whole(path)) for path in ("/statement", "/deliveries")}
        try:
            yield
        finally:
            for path, length in lengths.items():
                for row in (await self._whole(path))[length:]:
                    row["by"] = ONCALL

    async def _whole(self, path: str) -> list[Row]:
        """Returns a list that is only added to, of which only the new lines have to be fetched."""
        rows: list[Row] = self._read.get(path, [])
        while True:
            page: list[Row] = await self.get(f"{path}?after={len(rows)}&limit={MAX_PAGE}")
            rows = self._read[path] = rows + page
            if len(page) < MAX_PAGE:
                return rows
