"""The wire between an instance and its callers, as a program: ``FROM TO BEHAVIOUR SECONDS``."""

import asyncio
import contextlib
import sys
from pathlib import Path

from warroom.services.address import parse
from warroom.services.common.serve import listen


async def relay(source: str, destination: str, behaviour: str, seconds: float) -> None:
    async def pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, answers: bool) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65_536):
                if answers and behaviour == "drop-answers":
                    return
                if answers and behaviour == "hold-answers":
                    await asyncio.sleep(seconds)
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
    print(f"{source} is ready", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(relay(sys.argv[1], sys.argv[2], sys.argv[3], float(sys.argv[4])))
