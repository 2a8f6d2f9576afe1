"""Process 1 of a container: ``init.py NAME [--stay]``. A supervisor that copies its programs' logs to its output.

It dials the harness, which has it start the container's service, and it ends with that link. With ``--stay`` it needs
no harness: it starts what it was last told to, and dials on. It is then known by its host name, and NAME is a service.
"""

import contextlib
import ctypes
import os
import signal
import socket
import sys
import time
from pathlib import Path

import orjson
import psutil
from setproctitle import setproctitle

from warroom.services.conventions import INIT_SOCKET, UNITS_FOLDER
from warroom.services.host.launch import APPS, open_log, preload
from warroom.services.host.supervisor import Message, Supervisor
from warroom.services.host.tail import Tail

ROOT = "/stack"
PR_SET_DUMPABLE = 4
REDIAL_S = 0.25


class Init(Supervisor):
    title = ""
    """The program being forked gets this title, or ``ps`` would show each Python program as this process."""

    wake_every_s = 0.25

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._tails: dict[str, Tail] = {}

    def dial(self) -> bool:
        """Serves the harness for as long as it is there. Returns False if it was not."""
        with socket.socket(socket.AF_UNIX) as link:
            try:
                link.connect(f"{ROOT}/{INIT_SOCKET}")
                link.sendall(orjson.dumps({"name": self._name, "running": list(self._children)}) + b"\n")
            except OSError:
                return False
            self.serve(link)
        return True

    def stay(self) -> None:
        """Runs with the harness or without it. Without it, the container ends when its programs do."""
        if not self.dial():
            for unit in sorted(Path(ROOT, UNITS_FOLDER).glob(f"{self._name}.*")):
                self._start(orjson.loads(unit.read_bytes()))
            if not self._children:
                print("Waiting for the api service to lay out this stack's config and data", flush=True)
        while True:
            time.sleep(REDIAL_S)
            had_programs = bool(self._children)
            self._reap()
            if not self.dial() and had_programs and not self._children:
                return

    def clean_up(self, *, gently: bool = False) -> None:
        super().clean_up(gently=gently)
        self._copy_logs()

    def _start(self, program: Message) -> None:
        self._copy_logs()
        log = program["log"]
        if log not in self._tails and not os.path.basename(log).startswith("."):  # A hidden one could tell the fault.
            os.close(open_log(log))
            self._tails[log] = Tail(log)
        Init.title = " ".join(program["argv"]).replace(f"{ROOT}/", "/")
        super()._start(program)

    def _copy_logs(self) -> None:
        for log, tail in list(self._tails.items()):
            replaced = tail.replaced
            sys.stdout.buffer.write(tail.read())
            if replaced:
                self._tails.pop(log).close()
        sys.stdout.buffer.flush()

    def _handle(self, request: Message) -> None:
        match request["op"]:
            case "refuse":
                print(request["reason"], flush=True)
                sys.exit()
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
        self._copy_logs()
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


def main(name: str, stay: bool) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # A shell runs as the same user, and must reach neither the link nor a service's memory through /proc.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0)
    setproctitle("init")
    os.register_at_fork(after_in_child=lambda: setproctitle(Init.title))
    if name.partition("-")[0] in (*APPS, "host"):
        preload()
    init = Init(socket.gethostname() if stay else name)
    try:
        if stay:
            init.stay()
        elif not init.dial():
            print(f"No harness listens at {ROOT}/{INIT_SOCKET}", flush=True)
    finally:
        init.clean_up(gently=True)


if __name__ == "__main__":
    with contextlib.suppress(SystemExit):
        main(sys.argv[1], "--stay" in sys.argv)
    os._exit(0)  # Unloading the libraries would only slow a restart.
