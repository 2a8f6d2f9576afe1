"""Stands in front of one service: counts who calls it, and applies the faults of its links.

It listens on just the ports that the service listens on, which it reads in ``/proc``. So a caller that waits for a
port waits as long as it would without the proxy.

It knows no protocol but the first line of HTTP. A *request* is what a caller sends after its callee last spoke.
"""

import asyncio
import contextlib
import hmac
import json
import os
import random
import re
import socket
import struct
from collections import Counter
from functools import partial
from typing import Any

CONTROL_PORT = 61999
ALL = "all"
"""An order to lift this lifts every fault."""
CONNECT_DEADLINE_S = 10
UDP_IDLE_S = 30
HTTP_REQUEST = re.compile(rb"[A-Z]{3,7} \S+ HTTP/1\.[01]\r\n")
LISTENING_STATE = {"tcp": "0A", "udp": "07"}


def listening_ports(pid: int, protocol: str) -> set[int]:
    """Returns the ports on which a process's container can be reached from another."""
    ports = set()
    for table in (protocol, f"{protocol}6"):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/net/{table}") as lines:
            next(lines, None)
            for line in lines:
                _, local, _, state, *_ = line.split()
                address, port = local.split(":")
                is_loopback = address.endswith(("7F", "01000000"))
                if state == LISTENING_STATE[protocol] and not is_loopback:
                    ports.add(int(port, 16))
                elif protocol == "tcp" and state != LISTENING_STATE[protocol]:
                    break  # The kernel lists the listeners first.
    return ports


def reset(writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


class Fault:
    """A fault on the link from one caller, for as long as it lasts."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.fields = fields
        self.kind: str = fields["fault"]
        self.caller: str = fields["caller"]
        self.hits = 0
        self.lifted = asyncio.Event()
        self._chosen = 0
        self._dice = random.Random(1)

    @property
    def is_total(self) -> bool:
        return self.fields["share"] == 1 and self.fields["first"] is None

    def chooses(self) -> bool:
        """Says whether the next request meets the fault. The same requests do in every run."""
        if self._chosen == self.fields["first"] or self._dice.random() >= self.fields["share"]:
            return False
        self._chosen += 1
        return True


class Cut(Exception):
    """A fault has ended the connection."""


class Connection:
    def __init__(self, proxy: "Proxy", port: int, caller: asyncio.StreamWriter) -> None:
        self.proxy, self.port, self.writers = proxy, port, [caller]
        self.address: str = caller.get_extra_info("peername", ("",))[0]
        self._caller_spoke_last = False
        self._considered: list[Fault] = []
        self._fault: Fault | None = None

    @property
    def caller(self) -> str:
        return self.proxy.names.get(self.address, self.address)

    def cut(self) -> None:
        for writer in self.writers:
            reset(writer)

    async def pour(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, *, from_caller: bool) -> None:
        try:
            while data := await reader.read(65536):
                if await self._lets_through(data, from_caller):
                    writer.write(data)
                    await writer.drain()
            if self._fault and self._fault.kind == "blackhole":
                await self._fault.lifted.wait()
            writer.write_eof()
        except (OSError, Cut):
            self.cut()

    async def _lets_through(self, data: bytes, from_caller: bool) -> bool:
        is_request = from_caller and not self._caller_spoke_last
        is_http = is_request and bool(HTTP_REQUEST.match(data))
        self._caller_spoke_last = from_caller
        self.proxy.note(self.caller, self.port, "http" if is_http else "tcp")
        faults = [each for each in self.proxy.faults.values() if each.caller == self.caller and each.kind != "refuse"]
        # A fault also meets a stream that was flowing when it came.
        is_new = is_request or faults != self._considered
        if is_new:
            self._considered = faults
            fitting = (each for each in faults if is_http or each.kind != "http_error")
            self._fault = next((each for each in fitting if each.chooses()), None)
        if not self._fault or self._fault.lifted.is_set():
            return True
        return await self._apply(self._fault, is_new, from_caller)

    async def _apply(self, fault: Fault, is_new: bool, from_caller: bool) -> bool:
        if fault.kind == "lost_reply" and from_caller:
            return True
        if is_new or fault.kind == "lost_reply":
            fault.hits += 1
        if fault.kind in ("reset", "lost_reply"):
            raise Cut
        if fault.kind == "blackhole":
            await fault.lifted.wait()  # TCP would send it again until it got through.
        elif fault.kind == "delay" and is_new:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(fault.lifted.wait(), fault.fields["delay_ms"] / 1000)
        elif fault.kind == "http_error":
            if is_new:
                head = f"HTTP/1.1 {fault.fields['status']} Injected\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
                self.writers[0].write(head.encode())
            return False
        return True


class Datagrams(asyncio.DatagramProtocol):
    """Passes UDP on untouched, since the service's name leads here for every protocol."""

    def __init__(self, proxy: "Proxy", port: int) -> None:
        self.proxy, self.port = proxy, port
        self._sockets: dict[Any, socket.socket] = {}

    def connection_made(self, transport: Any) -> None:
        self._transport = transport

    def datagram_received(self, data: bytes, sender: Any) -> None:
        self.proxy.note(self.proxy.names.get(sender[0], sender[0]), self.port, "udp")
        with contextlib.suppress(OSError, IndexError):
            if sender not in self._sockets:
                onward = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
                onward.connect((self.proxy.instances[0]["address"], self.port))
                self._sockets[sender] = onward
                asyncio.get_running_loop().add_reader(onward, self._answer, sender)
                asyncio.get_running_loop().call_later(UDP_IDLE_S, self._forget, sender)
            self._sockets[sender].send(data)

    def _answer(self, sender: Any) -> None:
        with contextlib.suppress(OSError):
            self._transport.sendto(self._sockets[sender].recv(65536), sender)

    def _forget(self, sender: Any) -> None:
        with self._sockets.pop(sender) as onward:
            asyncio.get_running_loop().remove_reader(onward)


class Proxy:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.instances: list[dict[str, Any]] = []
        self.faults: dict[str, Fault] = {}
        self._lifted: dict[str, Fault] = {}
        self._traffic: Counter[tuple[str, int, str]] = Counter()
        self._connections: set[Connection] = set()
        self._ports: dict[str, set[int]] = {}
        self._listeners: dict[tuple[str, int], asyncio.Server | asyncio.DatagramTransport] = {}
        self._mirroring = asyncio.Lock()
        self._turn = 0

    def note(self, caller: str, port: int, protocol: str) -> None:
        self._traffic[caller, port, protocol] += 1

    def _refusal_of_all(self, port: int) -> Fault | None:
        """Returns the fault that refuses a port's only caller. The port can then really be closed."""
        callers = {caller for caller, used, _ in self._traffic if used == port}
        refusals = (each for each in self.faults.values() if each.kind == "refuse" and each.is_total)
        return next((each for each in refusals if callers == {each.caller}), None)

    async def mirror(self) -> None:
        """Opens and closes ports, to match those of the service."""
        async with self._mirroring:
            self._ports = {each["address"]: listening_ports(each["pid"], "tcp") for each in self.instances}
            wanted = {("udp", port) for each in self.instances for port in listening_ports(each["pid"], "udp")}
            for port in set().union(*self._ports.values()):
                if refusal := self._refusal_of_all(port):
                    refusal.hits = max(refusal.hits, 1)
                else:
                    wanted.add(("tcp", port))
            for key in self._listeners.keys() - wanted:
                self._listeners.pop(key).close()
            for protocol, port in wanted - self._listeners.keys():
                with contextlib.suppress(OSError):  # A connection of the proxy's own has the port just now.
                    self._listeners[protocol, port] = await self._listen(protocol, port)

    async def _listen(self, protocol: str, port: int) -> asyncio.Server | asyncio.DatagramTransport:
        if protocol == "tcp":
            return await asyncio.start_server(partial(self._serve, port), "0.0.0.0", port, backlog=1024)
        loop = asyncio.get_running_loop()
        return (await loop.create_datagram_endpoint(partial(Datagrams, self, port), ("0.0.0.0", port)))[0]

    async def _connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """Connects to the live instances in turn."""
        self._turn += 1
        live = [
            each["address"]
            for each in self.instances
            if port in self._ports.get(each["address"], ()) and os.path.exists(f"/proc/{each['pid']}/net/tcp")
        ]
        if not live:
            raise ConnectionRefusedError
        return await asyncio.wait_for(asyncio.open_connection(live[self._turn % len(live)], port), CONNECT_DEADLINE_S)

    async def _serve(self, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = Connection(self, port, writer)
        for fault in self.faults.values():
            if fault.kind == "refuse" and fault.caller == connection.caller and fault.chooses():
                fault.hits += 1
                return connection.cut()
        self._connections.add(connection)
        try:
            callee_reader, callee_writer = await self._connect(port)
            connection.writers.append(callee_writer)
            await asyncio.gather(
                connection.pour(reader, callee_writer, from_caller=True),
                connection.pour(callee_reader, writer, from_caller=False),
            )
        except OSError:
            connection.cut()
        finally:
            self._connections.discard(connection)
            for each in connection.writers:
                each.close()

    def _obey(self, order: dict[str, Any]) -> None:
        self.names = order.get("names", self.names)
        self.instances = order.get("instances", self.instances)
        if fields := order.get("add"):
            fault = self.faults[fields["id"]] = Fault(fields)
            if fault.kind == "refuse":
                for connection in self._connections:
                    if connection.caller == fault.caller:
                        connection.cut()
        for name in [name for name in self.faults if order.get("lift") in (name, ALL)]:
            self._lifted[name] = fault = self.faults.pop(name)
            fault.lifted.set()
        for address, port, protocol in [key for key in self._traffic if key[0] in self.names]:
            self._traffic[self.names[address], port, protocol] += self._traffic.pop((address, port, protocol))

    async def control(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Takes one order, as a line of JSON, and answers with how things then stand."""
        with contextlib.closing(writer), contextlib.suppress(OSError, ValueError):
            token, _, order = (await reader.readline()).partition(b" ")
            if hmac.compare_digest(token, os.environb[b"TOKEN"]):
                self._obey(json.loads(order))
                await self.mirror()
                status = {
                    "ports": [sorted(ports) for ports in self._ports.values()],
                    "traffic": [[*key, count] for key, count in self._traffic.items()],
                    "hits": {name: fault.hits for name, fault in (self._lifted | self.faults).items()},
                }
                writer.write(json.dumps(status).encode() + b"\n")

    async def run(self) -> None:
        await asyncio.start_server(self.control, "0.0.0.0", CONTROL_PORT)
        while True:
            await self.mirror()
            is_starting = not all(self._ports.values()) or not self._ports
            await asyncio.sleep(0.1 if is_starting else 0.5)


if __name__ == "__main__":
    asyncio.run(Proxy().run())
