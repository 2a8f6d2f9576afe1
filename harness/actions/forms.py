"""The form that a text parameter must have to mean one thing, whether it came in an object or in a console line."""

import re

from warroom.harness.actions.table import ActionType as A
from warroom.harness.actions.words import LINE_BREAK, redis_words
from warroom.harness.errors import Refused

_MAY_SPAN_LINES = (
    (A.RUN_SQL, "query"),
    (A.SHELL, "command"),
    (A.EDIT_FILE, "old"),
    (A.EDIT_FILE, "new"),
    (A.REPORT, "text"),
    (A.REQUEST_APPROVAL, "action"),
    (A.REQUEST_APPROVAL, "reason"),
)
_ONE_NAME = re.compile(r"[^\s;|&<>`#-][^\s;|&<>`]*")
_NAMES = ("metric", "trace_id", "alert_id", "version", "key", "prefix", "job", "instance", "incident_id")


def check_form(action_type: A, name: str, text: str) -> None:
    """Raises Refused if carrying the action out with this text could do something other than what was meant."""
    if LINE_BREAK.search(text) and (action_type, name) not in _MAY_SPAN_LINES:
        raise Refused(f"{name} holds a line break; give one {name} on one line, and send any other as its own step")
    if name in _NAMES and not _ONE_NAME.fullmatch(text):
        raise Refused(f"{name} cannot be {text[:50]!r}; give one {name}, with no space, flag or shell syntax")
    if name == "prefix" and re.search(r"[*?\[,]", text.removesuffix("*")):
        raise Refused(
            f"prefix cannot be {text[:50]!r}; it is no pattern or list, so give one beginning, as in balance:"
        )
    if name == "incident_id" and not text.upper().startswith("INC-"):
        raise Refused(f"incident_id cannot be {text[:50]!r}; give one of active_incidents, which begin with INC-")
    if name == "command" and re.match(r"```|\$\s", text):
        raise Refused("give the bare command, with no fence or prompt")
    if action_type is A.RUN_REDIS:
        redis_words(text)
