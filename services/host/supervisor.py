"""Starts, signals and reaps programs for whoever holds the other end of a socket: ``supervisor.py FD``.

Messages are JSON lines. A Python program is forked from here, with its libraries imported already.
When the socket closes, for whatever reason, every program is stopped and every adopted folder is removed.
"""

import contextlib
import os
import selectors
import shutil
import signal
import socket
import sys
import time
from dataclasses import dataclass, field
from typing import Any

import orjson
import psutil

from warroom.services.host.launch import launch, preload
from warroom.services.host.usage import usage

STOP_DEADLINE_S = 5.0
ENDING_SIGNALS = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}

Message = dict[str, Any]


@dataclass
class Child:
    process: psutil.Process
    stop_signal: int
    kill_signal: int
    is_python: bool
    waiting: list[int] = field(default_factory=list)
    """These requests are answered once the child has ended."""
    kill_at: float | None = None
    sent: set[int] = field(default_factory=set)
    """The supervisor has sent the child these signals."""

    def send(self, number: int) -> None:
        self.sent.add(number)
        os.kill(self.process.pid, number)

    def stop(self, number: int) -> None:
        self.send(number)
        self.send(signal.SIGCONT)
        self.kill_at = time.monotonic() + STOP_DEADLINE_S

    def was_ended_by_another(self, exit_code: int) -> bool:
        """Says whether another told it to end. A server exits with 0 only then, whereas a script may just be done."""
        told_to_end = -exit_code in ENDING_SIGNALS or (exit_code == 0 and not self.is_python)
        return told_to_end and not self.sent & ENDING_SIGNALS


class Supervisor:
    wake_every_s: float | None = None
    """With nothing to do, the supervisor still calls ``_reap`` this often."""

    def __init__(self) -> None:
        self._link: socket.socket | None = None
        self._children: dict[str, Child] = {}
        self._folders: set[str] = set()

    def serve(self, link: socket.socket) -> None:
        """Answers requests until the link closes."""
        woken, wake = socket.socketpair()
        wake.setblocking(False)
        signal.set_wakeup_fd(wake.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._link, unread = link, b""
        with selectors.DefaultSelector() as selector, woken, wake, contextlib.suppress(ConnectionError):
            selector.register(link, selectors.EVENT_READ)
            selector.register(woken, selectors.EVENT_READ)
            try:
                while True:
                    stopping = any(child.kill_at for child in self._children.values())
                    for key, _ in selector.select(1 if stopping else self.wake_every_s):
                        if key.fileobj is woken:
                            woken.recv(4096)
                        elif received := link.recv(1 << 16):
                            *lines, unread = (unread + received).split(b"\n")
                            for line in lines:
                                self._handle(orjson.loads(line))
                        else:
                            return
                    self._reap()
            finally:
                signal.set_wakeup_fd(-1)
                self._link = None

    def _send(self, message: Message) -> None:
        if self._link:
            self._link.sendall(orjson.dumps(message, option=orjson.OPT_APPEND_NEWLINE))

    def _start(self, program: Message) -> None:
        process, is_python = psutil.Process(launch(program)), program["argv"][0] == "python"
        self._children[program["name"]] = Child(process, program["stop_signal"], program["kill_signal"], is_python)

    def _handle(self, request: Message) -> None:
        child = self._children.get(request.get("name", ""))
        result: Any = None
        try:
            match request["op"]:
                case "start":
                    self._start(request)
                case "stop" if child:
                    child.stop(request.get("signal", child.kill_signal))
                    child.waiting.append(request["id"])
                    return
                case "signal" if child:
                    child.send(request["signal"])
                case "usage":
                    result = {
                        name: usage(self._children[name].process, helpers)
                        for name, helpers in request["helpers"].items()
                        if name in self._children
                    }
                case "adopt":
                    self._folders = {folder for folder in self._folders if os.path.exists(folder)} | {request["folder"]}
        except (OSError, psutil.Error) as error:
            self._send({"id": request["id"], "error": str(error)})
        else:
            self._send({"id": request["id"], "result": result})

    def _reap(self) -> None:
        for name, child in list(self._children.items()):
            pid, status = os.waitpid(child.process.pid, os.WNOHANG | os.WUNTRACED)
            if pid and os.WIFSTOPPED(status):
                if signal.SIGSTOP not in child.sent:
                    self._send({"disturbed": name})
            elif pid:
                del self._children[name]
                if child.was_ended_by_another(os.waitstatus_to_exitcode(status)):
                    self._send({"disturbed": name})
                self._send({"ended": name})
                for request_id in child.waiting:
                    self._send({"id": request_id, "result": None})
            elif child.kill_at and time.monotonic() > child.kill_at:
                child.send(signal.SIGKILL)

    def clean_up(self, *, gently: bool = False) -> None:
        """Ends every program, and removes the adopted folders. ``gently`` lets a database shut down in order."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for child in self._children.values():
            child.stop(child.stop_signal if gently else child.kill_signal)
        _, alive = psutil.wait_procs([child.process for child in self._children.values()], STOP_DEADLINE_S)
        for process in alive:
            process.kill()
        for folder in self._folders:
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    preload()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    supervisor = Supervisor()
    try:
        supervisor.serve(socket.socket(fileno=int(sys.argv[1])))
    finally:
        supervisor.clean_up()
