"""The one way into a copy's networks. Each argument, ``PORT:HOST:PORT``, leads a port of this container to a proxy."""

import asyncio
import contextlib
import sys
from functools import partial


async def pour(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()


async def lead(host: str, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        inner_reader, inner_writer = await asyncio.open_connection(host, port)
    except OSError:
        writer.close()
    else:
        await asyncio.gather(pour(reader, inner_writer), pour(inner_reader, writer))


async def main(routes: list[str]) -> None:
    for route in routes:
        own_port, host, port = route.split(":")
        await asyncio.start_server(partial(lead, host, int(port)), "0.0.0.0", int(own_port))
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
