"""Turns a fork of the supervisor into a program."""

import ctypes
import gc
import importlib
import os
import resource
import runpy
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

PR_SET_PDEATHSIG = 1
MAX_FILE_BYTES = 64 * 2**20

APPS = sorted(app.parent.name for app in Path(__file__).parents[1].glob("*/app.py"))
PRELOADED = (
    "encodings.idna",
    "stringprep",
    "uvicorn.lifespan.off",
    "uvicorn.protocols.http.httptools_impl",
    "warroom.services.common.serve",
    "warroom.services.common.tokens",
    "warroom.services.common.http",
    "warroom.services.common.locks",
    "warroom.services.provider.api",
    *(f"warroom.services.{app}.config" for app in APPS),
)
_libc = ctypes.CDLL(None)


def preload() -> None:
    """Pays for the imports once, and keeps the collector from dirtying the pages that forks share."""
    for module in PRELOADED:
        importlib.import_module(module)
    for app in APPS:
        importlib.import_module("warroom.services.common.release").compile_ahead(app)
    gc.collect()
    gc.freeze()


def open_log(path: str) -> int:
    return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o644)


def launch(program: dict[str, Any]) -> int:
    log = open_log(program["log"])
    try:
        return os.fork() or _become(program, log)
    finally:
        os.close(log)


def _become(program: dict[str, Any], log: int) -> NoReturn:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        os.setsid()
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.closerange(3, max(map(int, os.listdir("/dev/fd"))) + 1)
        os.chdir(program["cwd"])
        os.environ.clear()
        os.environ.update(program["env"])
        argv = program["argv"]
        if program["user"] is not None:
            os.setgroups([])
            os.setgid(program["user"])
            os.setuid(program["user"])
        if sys.platform == "linux":  # Covers the one end that the supervisor cannot clean up after: its own SIGKILL.
            _libc.prctl(PR_SET_PDEATHSIG, program["kill_signal"])
        if limit_mb := program["data_limit_mb"]:
            resource.setrlimit(resource.RLIMIT_DATA, (limit_mb << 20, limit_mb << 20))
            resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_FILE_BYTES, MAX_FILE_BYTES))
        if argv[0] != "python":
            os.execv(argv[0], argv)
        elif argv[1] == "-m":
            importlib.import_module(argv[2]).main(*argv[3:])
        else:
            sys.argv = argv[1:]
            runpy.run_path(argv[1], run_name="__main__")
        code = 0
    except SystemExit as stop:
        code = 1 if stop.code else 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)
