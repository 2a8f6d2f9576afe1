"""A small Redis client. It gives replies as they come, in bytes and lists, and raises redis-py's errors."""

import asyncio
from typing import Any

import redis
from redis.asyncio.connection import DefaultParser

from warroom.services.common.streams import Stream, Streams

MAX_CONNECTIONS = 4
"""One client opens at most this many, so that every instance at full scale fits in Redis's ``maxclients``."""


def _encode(command: tuple[Any, ...]) -> bytes:
    words = [word if isinstance(word, bytes) else str(word).encode() for word in command]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


async def _read_reply(reader: asyncio.StreamReader) -> Any:
    line = await reader.readuntil(b"\r\n")
    kind, rest = line[:1], line[1:-2]
    if kind == b"+":
        return rest
    if kind == b"-":
        return DefaultParser.parse_error(rest.decode(errors="replace"))  # type: ignore[no-untyped-call]
    if kind == b":":
        return int(rest)
    if rest == b"-1":
        return None
    if kind == b"$":
        return (await reader.readexactly(int(rest) + 2))[:-2]
    return [await _read_reply(reader) for _ in range(int(rest))]


async def _exchange(stream: Stream, command: tuple[Any, ...]) -> Any:
    stream.writer.write(_encode(command))
    return await _read_reply(stream.reader)


class RedisClient:
    def __init__(self, address: str, username: str, password: str, timeout_s: float) -> None:
        self._address, self._timeout_s = address, timeout_s
        self._login = ("AUTH", username, password)
        self._streams = Streams(address)
        self._turns = asyncio.Semaphore(MAX_CONNECTIONS)

    async def __call__(self, *command: Any) -> Any:
        try:
            async with asyncio.timeout(self._timeout_s), self._turns:
                reply = await self._send(command)
        except TimeoutError:
            raise redis.TimeoutError(f"Redis did not answer in {self._timeout_s} s") from None
        except asyncio.IncompleteReadError:
            raise redis.ConnectionError("Redis closed the connection") from None
        except OSError as error:
            raise redis.ConnectionError(f"cannot reach Redis at {self._address}: {error.strerror}") from None
        if isinstance(reply, redis.RedisError):
            raise reply
        return reply

    async def _send(self, command: tuple[Any, ...]) -> Any:
        kept = self._streams.take_idle()
        stream = kept or await self._streams.connect()
        with self._streams.using(stream):
            if not kept and isinstance(refusal := await _exchange(stream, self._login), redis.RedisError):
                raise refusal
            return await _exchange(stream, command)

    def close(self) -> None:
        self._streams.close()
