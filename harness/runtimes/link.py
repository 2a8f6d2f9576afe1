"""The harness's end of the socket to a supervisor (``services/host/supervisor.py``)."""

import asyncio
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from warroom.harness.errors import HarnessError
from warroom.harness.runtimes.base import Program, Usage

DEADLINE_S = 60


def launch_request(name: str, program: Program, inner_root: str, user: int | None = None) -> dict[str, Any]:
    """Returns a program as a supervisor takes it."""
    return {
        "name": name,
        "argv": program.argv,
        "env": dict(program.env),
        "cwd": inner_root,
        "log": f"{inner_root}/{program.log}",
        "user": user,
        "stop_signal": int(program.stop_signal),
        "kill_signal": int(program.kill_signal),
        "data_limit_mb": program.data_limit_mb,
    }


class SupervisorLink:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.running: set[str] = set()
        self.was_used = False
        """This is true once a program has been started over the link."""
        self.disturbed: set[str] = set()
        """Somebody other than the supervisor has ended or stopped these programs."""
        self.on_disturbed: Callable[[str], None] = lambda _: None
        self._writer = writer
        self._ids = itertools.count()
        self._pending: dict[int, asyncio.Future[Any]] = {}
        self._listener = asyncio.create_task(self._listen(reader))
        # It is meant to be pending when the process ends: that end is what tells the supervisor to clean up.
        self._listener._log_destroy_pending = False  # type: ignore[attr-defined]

    @property
    def closed(self) -> bool:
        return self._listener.done()

    def close(self) -> None:
        """Closes the link, upon which the supervisor stops all that it started."""
        self._writer.close()

    def give_up_waiting(self) -> None:
        """Lets each call that is under way return None, for a supervisor that has been frozen."""
        for answer in self._pending.values():
            if not answer.done():
                answer.set_result(None)

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            async for line in reader:
                message = orjson.loads(line)
                if "ended" in message:
                    self.running.discard(message["ended"])
                elif "disturbed" in message:
                    self.disturbed.add(message["disturbed"])
                    self.on_disturbed(message["disturbed"])
                elif not (answer := self._pending.pop(message["id"])).done():
                    if "error" in message:
                        answer.set_exception(HarnessError(message["error"]))
                    else:
                        answer.set_result(message["result"])
        except ConnectionError:
            pass
        finally:
            self.running.clear()
            for answer in self._pending.values():
                if not answer.done():
                    answer.set_exception(HarnessError("the stack's supervisor is gone"))

    async def call(self, op: str, **arguments: Any) -> Any:
        if self.closed:
            raise HarnessError("the stack's supervisor is gone")
        request_id = next(self._ids)
        answer = self._pending[request_id] = asyncio.get_running_loop().create_future()
        self._writer.write(orjson.dumps({"id": request_id, "op": op, **arguments}) + b"\n")
        try:
            return await asyncio.wait_for(answer, DEADLINE_S)
        except TimeoutError:
            raise HarnessError(f"the stack's supervisor did not answer {op} in {DEADLINE_S} s") from None

    async def start(self, name: str, program: Program, inner_root: str, user: int | None = None) -> None:
        self.running.add(name)
        self.was_used = True
        try:
            await self.call("start", **launch_request(name, program, inner_root, user))
        except HarnessError:
            self.running.discard(name)
            raise

    async def usage(self, helpers: Mapping[str, Sequence[int]]) -> dict[str, Usage]:
        return {name: Usage(**figures) for name, figures in (await self.call("usage", helpers=helpers)).items()}
