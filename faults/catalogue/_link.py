"""The wire between instances and their callers, as a program: ``BEHAVIOUR SECONDS FROM TO [FROM TO]...``."""

import asyncio
import contextlib
import sys
from pathlib import Path

from warroom.services.address import parse
from warroom.services.common.serve import listen


async def relay(source: str, destination: str, behaviour: str, seconds: float) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, answers: bool) -> None:
        holds = answers and behaviour in ("hold-answers", "hold-first-answer")
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                if answers and behaviour == "drop-answers":
                    return
                if holds:
                    await asyncio.sleep(seconds)
                    holds = behaviour == "hold-answers"
                writer.write(data)
                await writer.drain()

    async def carry(caller_reader: asyncio.StreamReader, caller_writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(caller_writer), contextlib.suppress(OSError):
            if behaviour == "slow-handshake":
                await asyncio.sleep(seconds)
                if caller_writer.is_closing():
                    return
            place = parse(destination)
            reader, writer = await (
                asyncio.open_unix_connection(place) if isinstance(place, Path) else asyncio.open_connection(*place)
            )
            await asyncio.gather(pump(caller_reader, writer, False), pump(reader, caller_writer, True))

    listener = listen(source)
    if behaviour == "refuse":
        listener.close()
    else:
        await asyncio.start_server(carry, sock=listener)


async def main(behaviour: str, seconds: str, *addresses: str) -> None:
    for source, destination in zip(addresses[::2], addresses[1::2], strict=True):
        await relay(source, destination, behaviour, float(seconds))
    print("ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
