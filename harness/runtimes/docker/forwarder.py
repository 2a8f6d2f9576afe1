"""The harness's end of the forwarder into a stack's network (``services/host/forwarder.py``)."""

import asyncio
import contextlib
import socket
from pathlib import Path

from warroom.harness.errors import HarnessError

DEADLINE_S = 60


def listening(path: Path, kind: int = socket.SOCK_STREAM) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX, kind)
    path.unlink(missing_ok=True)
    listener.bind(str(path))
    path.chmod(0o666)  # The stack's folder is what keeps strangers out.
    listener.listen(1024)
    listener.setblocking(False)
    return listener


class PortForwarder:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._open: dict[int, tuple[Path, bytes]] = {}
        self._one_at_a_time = asyncio.Lock()
        self.ever_opened: set[int] = set()
        """These ports were opened at some time, and may have been shut since."""

    def open(self, port: int, path: Path, address: str) -> None:
        """Leads a path to an address. Callers can connect at once, and wait until the forwarder has the socket."""
        if port not in self._open:
            self._open[port] = (path, address.encode())
            self.ever_opened.add(port)
            with listening(path) as listener, contextlib.suppress(ConnectionError):  # The tick will see it gone.
                socket.send_fds(self._control, [address.encode()], [listener.fileno()])

    async def shut(self, port: int) -> None:
        """Closes a port. On return no pooled connection to it seems alive, so no later request is lost on one."""
        async with self._one_at_a_time:
            if port in self._open:
                path, address = self._open.pop(port)
                path.unlink()
                try:
                    self._control.send(address)
                    await asyncio.wait_for(asyncio.get_running_loop().sock_recv(self._control, 512), DEADLINE_S)
                except OSError as error:
                    raise HarnessError(f"the forwarder to the stack's network does not answer: {error!r}") from error

    def close(self) -> None:
        self._control.close()
