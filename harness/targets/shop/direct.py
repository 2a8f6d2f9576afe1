"""Sends a request straight to one of the stack's ports, as no customer does."""

from collections.abc import Mapping

from warroom.harness.targets.shop.machine import Machine
from warroom.services.common.http import Answer


async def send(
    machine: Machine, port: int, method: str, path: str, headers: Mapping[str, str], body: bytes = b""
) -> Answer:
    """Returns the answer, whose status is 0 if none came."""
    try:
        return await machine.http(port).request(method, path, headers, body)
    except OSError:
        return Answer(0, b"")
