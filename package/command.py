"""What the commands share: reading ``.env`` first, the choice of runtime, and turning a failure into one line."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from dotenv import dotenv_values
from typer import Option

from warroom.harness.errors import HarnessError, Refused, WrongMoment


class RuntimeName(StrEnum):
    LOCAL = "local"
    DOCKER = "docker"


Runtime = Annotated[RuntimeName, Option(case_sensitive=False, help="Where the stack runs.")]


def load_dotenv(path: Path = Path(".env")) -> None:
    """Sets variables from the file. The environment wins over the file, and an empty value is unset in both."""
    try:
        # Without interpolation, a secret that holds ``${`` stays as it was typed.
        values = dotenv_values(path, encoding="utf-8-sig", interpolate=False)
        if any("\0" in f"{name}{value}" for name, value in values.items()):
            raise UnicodeError
    except UnicodeError:
        raise Refused(f"{path} is not UTF-8 text; save it as UTF-8") from None
    for typed, value in values.items():
        for name in (typed, typed.upper()):  # Warroom's own names are in capitals, but http_proxy is not.
            if value and not os.environ.get(name):
                os.environ[name] = os.fsdecode(value.encode())  # An ASCII locale could not encode it otherwise.


def complain(message: object) -> None:
    print(f"warroom: {' '.join(str(message).split())}", file=sys.stderr)


@contextlib.contextmanager
def command() -> Iterator[None]:
    """Loads ``.env`` and runs a command, exiting with 2 for wrong input, 1 for a failure, and 130 for Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # The locale may lack a character of a task's or an agent's text.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        load_dotenv()
        yield
    except (Refused, HarnessError, WrongMoment) as error:
        complain(error)
        sys.exit(2 if isinstance(error, Refused) else 1)
    except OSError as error:
        cause = "the disk is full" if error.errno in (errno.ENOSPC, errno.EDQUOT) else error.strerror or error
        complain(f"{error.filename}: {cause}" if error.filename else cause)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
