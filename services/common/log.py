"""ECS JSON log lines on standard output. A line with a ``span.id`` is also a span of a W3C trace."""

import os
import random
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

from warroom.services.common.host import Host

current_span: ContextVar[tuple[str, str]] = ContextVar("span", default=("", ""))
"""This holds the trace id and span id of the request being served."""


def new_span_id() -> str:
    return f"{random.getrandbits(64):016x}"


def traceparent() -> str:
    return "00-{}-{}-01".format(*current_span.get())


def error_fields(error: BaseException) -> dict[str, str]:
    """Returns an error's log fields, with the frames of the service's own code."""
    own = f"{os.environ['STACK_ROOT']}/opt/"
    frames = [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}'
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename.startswith(own)
    ]
    return {"error.type": type(error).__name__, "error.message": str(error), "error.stack_trace": "\n".join(frames)}


class Log:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.version = host.version()

    def write(self, level: str, message: str, fields: dict[str, Any] | None = None) -> None:
        line = {
            "@timestamp": datetime.now(UTC),
            "log.level": level,
            "message": message,
            "service.name": self._host.service,
            "service.node.name": self._host.instance,
            "service.version": self.version,
        }
        if trace_id := current_span.get()[0]:
            line["trace.id"] = trace_id
        os.write(1, orjson.dumps(line | (fields or {}), option=orjson.OPT_APPEND_NEWLINE | orjson.OPT_UTC_Z))

    def info(self, message: str) -> None:
        self.write("info", message)

    def warning(self, message: str) -> None:
        self.write("warning", message)

    def error(self, message: str, error: BaseException) -> None:
        self.write("error", f"{message}: {type(error).__name__}: {error}", error_fields(error))

    @contextmanager
    def span(self, name: str, target: str) -> Iterator[None]:
        """Times a call to ``target``, a server that writes no spans of its own."""
        started, outcome = time.perf_counter_ns(), "failure"
        try:
            yield
            outcome = "success"
        finally:
            fields = {
                "span.id": new_span_id(),
                "parent.id": current_span.get()[1],
                "service.target.name": target,
                "event.duration": time.perf_counter_ns() - started,
                "event.outcome": outcome,
            }
            self.write("debug", name, fields)
