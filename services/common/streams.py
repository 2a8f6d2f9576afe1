"""Connections to one server, kept open between calls."""

import asyncio
import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from warroom.services.address import parse


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Streams:
    def __init__(self, address: str) -> None:
        self._place = parse(address)
        self._idle: list[Stream] = []

    def take_idle(self) -> Stream | None:
        """Returns a kept connection that the server has not closed, if there is one."""
        while self._idle:
            stream = self._idle.pop()
            if not (stream.reader.at_eof() or stream.writer.is_closing()):
                return stream
            stream.writer.close()
        return None

    async def connect(self) -> Stream:
        if isinstance(self._place, Path):
            return Stream(*await asyncio.open_unix_connection(str(self._place)))
        return Stream(*await asyncio.open_connection(*self._place))

    @contextlib.contextmanager
    def using(self, stream: Stream) -> Iterator[None]:
        """Keeps the connection afterwards, unless the exchange broke off and its answer could reach another caller."""
        try:
            yield
        except BaseException:
            stream.writer.transport.abort()
            raise
        self._idle.append(stream)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().writer.close()
