"""The way in for clients outside the stack: ``ingress.py LISTEN_ADDRESS TARGET_ADDRESS`` joins the one to the other."""

import asyncio

import uvloop

from warroom.services.common.serve import listen
from warroom.services.host.forwarder import Forwarder


async def _serve(address: str, target: str) -> None:
    server = await asyncio.start_server(Forwarder(target).forward, sock=listen(address))
    print(f"Passing connections to {address} on to {target}", flush=True)
    await server.serve_forever()


def main(address: str, target: str) -> None:
    uvloop.run(_serve(address, target))
