"""Process 1 of a container: ``init.py INSTANCE [--stay]``. A supervisor, linked by a socket in the stack's folder.

It ends with its link, and the container with it. With ``--stay`` it waits for the next link instead.
"""

import contextlib
import ctypes
import os
import signal
import socket
import sys
import time
from pathlib import Path

import psutil
from setproctitle import setproctitle

from warroom.services.host.launch import APPS, preload
from warroom.services.host.supervisor import Message, Supervisor

ROOT = "/stack"
PR_SET_DUMPABLE = 4
REDIAL_S = 0.1


class Init(Supervisor):
    title = ""
    """The program being forked gets this title, or ``ps`` would show each Python program as this process."""

    def _handle(self, request: Message) -> None:
        match request["op"]:
            case "census":
                self._send({"id": request["id"], "result": self._census()})
            case "kill_strays":
                strays = self._strays()
                # Stopped first, so that none forks into the room that another's end makes.
                for number in (signal.SIGSTOP, signal.SIGKILL):
                    for stray in strays:
                        with contextlib.suppress(psutil.Error):
                            stray.send_signal(number)
                self._send({"id": request["id"], "result": len(strays)})
            case "is_empty":
                self._send({"id": request["id"], "result": self._is_empty()})
            case _:
                Init.title = " ".join(request.get("argv", ())).replace(f"{ROOT}/", "/")
                super()._handle(request)

    def _census(self) -> Message:
        """Returns what a signal or ``renice`` can alter about each program."""
        census: Message = {}
        for name, child in self._children.items():
            status = child.process.status()
            halted = status in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
            census[name] = [child.process.nice(), status if halted else ""]
        return census

    def _strays(self) -> list[psutil.Process]:
        """Returns the processes that descend from no program."""
        everyone = list(psutil.process_iter(["ppid"]))
        family = {child.process.pid for child in self._children.values()}
        while born := {each.pid for each in everyone if each.info["ppid"] in family} - family:
            family |= born
        return [each for each in everyone if each.pid not in family and each.pid != os.getpid()]

    def _is_empty(self) -> bool:
        """Says whether nothing is left anywhere outside the stack's folder that a program could leave something."""
        files = any(os.listdir(folder) for folder in ("/tmp", "/dev/shm", "/dev/mqueue"))
        ipc = any(len(table.read_text().splitlines()) > 1 for table in Path("/proc/sysvipc").glob("*"))
        return not (files or ipc or self._children or self._strays())

    def _reap(self) -> None:
        """Reaps the programs that have ended, and the orphans, which come to process 1 as well."""
        while True:
            super()._reap()
            try:
                ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            except ChildProcessError:
                return
            if ended is None:
                return
            if all(child.process.pid != ended.si_pid for child in self._children.values()):
                os.waitpid(ended.si_pid, 0)


def main(instance: str, stay: bool) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # A shell runs as the same user, and must reach neither the link nor a service's memory through /proc.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
    setproctitle("init")
    os.register_at_fork(after_in_child=lambda: setproctitle(Init.title))
    service = instance.partition("-")[0]
    if service in (*APPS, "host"):
        preload()
    while True:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with socket.socket(socket.AF_UNIX) as link:
            try:
                link.connect(f"{ROOT}/run/links/{instance}")
            except OSError:
                if not stay:
                    raise
                time.sleep(REDIAL_S)
                continue
            Init(link).serve()
        if not stay:
            return


if __name__ == "__main__":
    with contextlib.suppress(SystemExit):
        main(sys.argv[1], "--stay" in sys.argv)
    os._exit(0)  # Unloading the libraries would only slow a restart.
