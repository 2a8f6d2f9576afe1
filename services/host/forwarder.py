"""The harness's way into a stack's network: it joins Unix sockets, handed in from outside, to addresses there.

Each packet on the control socket is an address. With a listening socket attached, it opens a way to that address.
Without one, it shuts the way and drops its connections, and is sent back once that is done.
"""

import asyncio
import contextlib
import socket

import uvloop


async def _pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError, RuntimeError):  # uvloop's word for a closed sink.
        while data := await source.read(1 << 16):
            sink.write(data)
            await sink.drain()


class Forwarder:
    server: asyncio.Server

    def __init__(self, address: str) -> None:
        self._host, _, self._port = address.rpartition(":")
        self._callers: set[asyncio.StreamWriter] = set()

    async def forward(self, from_caller: asyncio.StreamReader, to_caller: asyncio.StreamWriter) -> None:
        self._callers.add(to_caller)
        with contextlib.closing(to_caller), contextlib.suppress(OSError):
            from_server, to_server = await asyncio.open_connection(self._host, self._port)
            await asyncio.gather(_pump(from_caller, to_server), _pump(from_server, to_caller))
        self._callers.discard(to_caller)

    async def shut(self) -> None:
        self.server.close()
        callers = list(self._callers)
        for caller in callers:
            caller.transport.abort()
        await asyncio.gather(*(caller.wait_closed() for caller in callers), return_exceptions=True)


async def _serve(control: socket.socket) -> None:
    forwarders: dict[bytes, Forwarder] = {}
    while True:
        packet, descriptors, _, _ = await asyncio.to_thread(socket.recv_fds, control, 512, 1)
        if not packet:
            return
        if descriptors:
            forwarder = forwarders[packet] = Forwarder(packet.decode())
            listener = socket.socket(fileno=descriptors[0])
            forwarder.server = await asyncio.start_unix_server(forwarder.forward, sock=listener)
        else:
            await forwarders.pop(packet).shut()
            control.send(packet)


def main(control_path: str) -> None:
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
        control.connect(control_path)
        uvloop.run(_serve(control))
