"""The ways in which a call can go wrong."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi.exceptions import RequestValidationError
    from pydantic import ValidationError


class Refused(ValueError):
    """The caller asked for something wrong. The message names the cause, and the valid choices where there are some."""

    @classmethod
    def from_validation(cls, error: "ValidationError | RequestValidationError", prefix: str = "") -> "Refused":
        problems = []
        for each in error.errors()[:3]:
            field = ".".join(map(str, each["loc"]))
            message = each["msg"].removeprefix("Value error, ")
            problems.append(": ".join(part for part in (field, message) if part))
        return cls(prefix + "; ".join(problems))


class StateRefused(Refused):
    """A well-formed change does not fit the stack as it stands, as when it names no such text, job or version.

    The refusal tells the responder something about the stack, so the change counts as a try.
    """


class Diverged(Refused):
    """A fork was refused, since its replay did not go as the episode had."""


class WrongMoment(RuntimeError):
    """A step came before the reset or after the end."""


class Full(RuntimeError):
    """There is no room for another stack just now."""


class HarnessError(RuntimeError):
    """Warroom or its machine failed. An episode that meets one is inconclusive."""


CODES: dict[type[Exception], str] = {
    Refused: "VALIDATION_ERROR",
    WrongMoment: "SESSION_ERROR",
    Full: "CAPACITY_REACHED",
    HarnessError: "EXECUTION_ERROR",
}
"""A server reports each kind of error under one of OpenEnv's codes."""


def code_of(error: Exception) -> str:
    return next(code for kind, code in CODES.items() if isinstance(error, kind))
