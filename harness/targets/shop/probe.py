"""A responder's test request. It goes through the edge, as the first test customer."""

import json
import re
import secrets
from typing import Any, NamedTuple

from warroom.harness.errors import Refused
from warroom.harness.language.columns import shortened
from warroom.harness.targets.shop import direct
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import TEST_PASSWORD

NAME = "test-1"
LOGIN_PATH = "/login"
MAX_ANSWER_CHARS = 2000
_CREDENTIALS = {"name": NAME, "password": TEST_PASSWORD}


class _Exchange(NamedTuple):
    status: int
    answer: bytes
    account: str
    """This tells the responder what was sent, and what came back."""


async def _send(stack: Stack, method: str, path: str, headers: dict[str, str], fields: dict[str, Any]) -> _Exchange:
    trace_id = secrets.token_hex(16)
    headers = headers | {"traceparent": f"00-{trace_id}-{secrets.token_hex(8)}-01"}
    body = json.dumps(fields).encode() if method == "POST" else b""
    status, answer = await direct.send(stack, ServiceName.EDGE.declared.port, method, path, headers, body)
    shown = shortened(answer.decode(errors="replace").strip(), MAX_ANSWER_CHARS)
    account = f"{method} {path} as {NAME}: {status or 'no answer'} trace={trace_id}\n{shown}"
    return _Exchange(status, answer, account.rstrip())


def _idempotency_key(fields: dict[str, Any]) -> str:
    """Takes the key out of a body's fields, or makes a new one."""
    key = fields.pop("idempotency_key", f"probe-{secrets.token_hex(6)}")
    if not (isinstance(key, str) and re.fullmatch(r"[\w.:-]{1,64}", key, re.ASCII)):
        raise Refused("idempotency_key takes up to 64 letters, digits and hyphens; leave it out to get a new one")
    return key


async def probe(stack: Stack, method: str, path: str, body: str = "{}") -> str:
    """Logs in, sends the request, and returns an account of it. An error from the shop is an answer like any other."""
    fields = json.loads(body)
    if method == "GET" and fields:
        raise Refused("a GET takes no body")
    if path.partition("?")[0] == LOGIN_PATH:
        if fields.get("name", NAME) != NAME:
            raise Refused(f"a probe logs in only as {NAME}; leave the name out")
        return (await _send(stack, method, path, {}, _CREDENTIALS | fields)).account
    headers = {"Idempotency-Key": _idempotency_key(fields)} if method == "POST" else {}
    login = await _send(stack, "POST", LOGIN_PATH, {}, _CREDENTIALS)
    token = re.search(rb'"token": ?"([\w.:=-]+)"', login.answer)
    if token is None:
        return f"{method} {path} was not sent, since the login before it failed.\n{login.account}"
    return (
        await _send(stack, method, path, headers | {"Authorization": f"Bearer {token[1].decode()}"}, fields)
    ).account
