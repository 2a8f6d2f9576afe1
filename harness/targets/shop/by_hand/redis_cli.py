"""Finds the changes that people make by redis-cli, among the commands that Redis reports to a monitor."""

import asyncio
import contextlib
import re
import shlex
from collections.abc import Callable

from redis import RedisError
from redis.asyncio.connection import UnixDomainSocketConnection

from warroom.harness.language.declarations import ActionType
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.by_hand.change import by_hand
from warroom.harness.targets.shop.drivers.redis import CLI_SOCKET
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack

RECONNECT_S = 0.1
_BY_HAND = re.compile(rf"\S+ \[\d+ unix:{re.escape(CLI_SOCKET)}\] ".encode())
_WORD = re.compile(r'"((?:[^"\\]|\\.)*)"')


async def monitor(stack: Stack, found: Callable[[HandChange], None]) -> None:
    """Runs until it is cancelled, through every restart of Redis."""
    while True:
        if stack.runtime.running(ServiceName.CACHE):
            with contextlib.suppress(RedisError):
                await _follow(stack, found)
        await asyncio.sleep(RECONNECT_S)


async def _follow(stack: Stack, found: Callable[[HandChange], None]) -> None:
    connection = UnixDomainSocketConnection(
        path=str(stack.runtime.socket(ServiceName.CACHE.declared.port)),
        username="admin",
        password=stack.redis_passwords["admin"],
        protocol=2,
        driver_info=None,
        socket_timeout=None,
    )
    try:
        await connection.send_command("MONITOR")
        while True:
            line = await connection.read_response()
            if _BY_HAND.match(line):
                # Redis escapes all that is not printable, so the command stays on one line.
                words = [re.sub(r'\\(["\\])', r"\1", word) for word in _WORD.findall(line.decode())]
                # The container's health check sends a ping, also while Redis is on its way down.
                if words != ["ping"] and not await _is_look(stack, words):
                    result = Result("Ran it in redis-cli.", changed=True)
                    found(by_hand(ActionType.RUN_REDIS, result, command=shlex.join(words)))
    finally:
        await connection.disconnect(nowait=True)


async def _is_look(stack: Stack, words: list[str]) -> bool:
    """Says whether read-only rights allow the command, which is what makes it a look when it is an action."""
    with contextlib.suppress(RedisError):
        return bool(await stack.redis("ACL", "DRYRUN", "reader", *words) == b"OK")
    return False
