"""The form that a text parameter must have to mean one thing, whether it came in an object or in a console line."""

import json
import re

from warroom.harness.errors import Refused
from warroom.harness.language.declarations import HTTP_REQUEST, ActionType, Form
from warroom.harness.language.words import LINE_BREAK, redis_words

_ONE_NAME = re.compile(r"[^\s;|&<>`#-][^\s;|&<>`]*")
_URL_PATH = re.compile(r"(?=/)(/[\w-][\w.-]*)*/?(\?[\w.,:%=&-]*)?", re.ASCII)


def _check_json(name: str, text: str) -> None:
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refused(f"{name} is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise Refused(f"{name} must be a JSON object, in braces")


def check_form(action_type: ActionType, name: str, text: str) -> None:
    """Raises Refused if carrying the action out with this text could do something other than what was meant."""
    form = action_type.spec.parameters[name].form
    if form is Form.JSON:
        _check_json(name, text)
    elif LINE_BREAK.search(text) and form is not Form.LINES:
        raise Refused(f"{name} holds a line break; give one {name} on one line, and send any other as its own step")
    if form is Form.NAME and not _ONE_NAME.fullmatch(text):
        raise Refused(f"{name} cannot be {text[:50]!r}; give one {name}, with no space, flag or shell syntax")
    if name == "prefix" and re.search(r"[*?\[,]", text.removesuffix("*")):
        raise Refused(
            f"prefix cannot be {text[:50]!r}; it is no pattern or list, so give one beginning, as in balance:"
        )
    if name == "incident_id" and not text.upper().startswith("INC-"):
        raise Refused(f"incident_id cannot be {text[:50]!r}; give one of active_incidents, which begin with INC-")
    if action_type.spec.takes is HTTP_REQUEST and name == "path" and not _URL_PATH.fullmatch(text):
        raise Refused(f"path cannot be {text[:50]!r}; give a plain path with no host, as in /balance")
    if name == "command" and re.match(r"```|\$\s", text):
        raise Refused("give the bare command, with no fence or prompt")
    if action_type is ActionType.RUN_REDIS:
        redis_words(text)
