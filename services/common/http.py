"""A small HTTP/1.1 client for one server. It costs a fifth of what a general client does for each call."""

import asyncio
import os
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

import httptools

from warroom.services.common.streams import Stream, Streams

MAX_ANSWER_BYTES = 4 * 2**20


class CannotConnect(OSError):
    """The server was not reached, so it has not seen the request."""


class ConnectionLost(OSError):
    """No whole answer came, and the server may have acted on the request."""


class Answer(NamedTuple):
    status: int
    body: bytes


class _Body:
    """Collects what the parser finds."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.on_body = self.chunks.append
        self.complete = False

    def on_message_complete(self) -> None:
        self.complete = True


def _encode(method: str, path: str, headers: Mapping[str, str], body: bytes) -> bytes:
    lines = [f"{method} {quote(path, safe='/?&=%:,')} HTTP/1.1", "host: localhost", f"content-length: {len(body)}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    if any("\r" in line or "\n" in line for line in lines):
        raise ValueError("a header cannot hold a line break")
    return "\r\n".join((*lines, "", "")).encode("latin-1") + body


class HttpClient:
    def __init__(self, address: str) -> None:
        self._streams = Streams(address)

    async def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: bytes = b"", timeout_s: float = 8
    ) -> Answer:
        """Raises CannotConnect, ConnectionLost or TimeoutError, each of which is an OSError."""
        message = _encode(method, path, headers or {}, body)
        async with asyncio.timeout(timeout_s):
            if kept := self._streams.take_idle():
                try:
                    return await self._exchange(kept, message)
                except ConnectionLost:
                    if method != "GET":  # The server may just have closed it, but only a read is safe to send again.
                        raise
            try:
                stream = await self._streams.connect()
            except OSError as error:
                reason = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
                raise CannotConnect(reason) from None
            return await self._exchange(stream, message)

    async def _exchange(self, stream: Stream, message: bytes) -> Answer:
        body, size = _Body(), 0
        parser = httptools.HttpResponseParser(body)  # type: ignore[arg-type, unused-ignore]
        with self._streams.using(stream):
            try:
                stream.writer.write(message)
                while not body.complete:
                    if not (received := await stream.reader.read(2**16)):
                        raise ConnectionError("the server closed the connection")
                    if (size := size + len(received)) > MAX_ANSWER_BYTES:
                        raise ConnectionError(f"the answer is over {MAX_ANSWER_BYTES} bytes")
                    parser.feed_data(received)
            except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
                raise ConnectionLost(str(error)) from None
        return Answer(parser.get_status_code(), b"".join(body.chunks))

    def close(self) -> None:
        self._streams.close()
