"""Runs the release of a service whose folder holds APP_FILE: ``serve.py APP_FILE ADDRESS``."""

import asyncio
import importlib
import os
import socket
import sys
from pathlib import Path

import uvicorn
import uvloop
from starlette.types import ASGIApp

from warroom.services.address import parse
from warroom.services.common import release
from warroom.services.common.host import Host
from warroom.services.common.log import Log

DAY_S = 86_400


class QuietServer(uvicorn.Server):
    async def main_loop(self) -> None:
        """Sleeps, where uvicorn's own loop wakes ten times a second."""
        await asyncio.Event().wait()


def listen(address: str) -> socket.socket:
    if not isinstance(place := parse(address), Path):
        return socket.create_server(place)
    listener = socket.create_server(str(place), family=socket.AF_UNIX)
    place.chmod(0o666)  # The stack's folder is what keeps strangers out.
    return listener


def main(app_file: str, address: str) -> None:
    listener = listen(address)
    package = f"warroom.services.{os.environ['SERVICE']}"
    release.install(package, Path(app_file).parent)
    try:
        module = importlib.import_module(f"{package}.app")
    except Exception as error:
        Log(Host()).error("cannot start", error)
        sys.exit(1)
    module.service.log.info("started")
    run(module.service, listener)


def run(application: ASGIApp, listener: socket.socket) -> None:
    config = uvicorn.Config(
        application,
        http="httptools",
        ws="none",
        lifespan="off",
        interface="asgi3",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=DAY_S,
    )
    uvloop.run(QuietServer(config)._serve([listener]))


if __name__ == "__main__":
    main(*sys.argv[1:])
