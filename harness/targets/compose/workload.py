"""Plays a user's journeys and commands against a copy, and says how each went."""

import asyncio
import json
import os
import re
import secrets
import ssl
import time
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

import httpx

from warroom.harness.errors import Refused
from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.settings import BLANK, Command, Expectation, Step

PAUSE_S = 0.05
COMMAND = "the test command"
MAX_DETAIL_CHARS = 300

Outcome = Literal["ok", "failed", "hung"]


@dataclass(frozen=True)
class Sample:
    """One journey, played once."""

    journey: str
    started_s: float
    """This is on the monotonic clock."""
    latency_ms: float
    outcome: Outcome
    status: int = 0
    """This is the last answer's status, or 0 if none came."""
    detail: str = ""

    @property
    def ended_s(self) -> float:
        return self.started_s + self.latency_ms / 1000


class _Unexpected(Exception):
    def __init__(self, outcome: Outcome, status: int, detail: str) -> None:
        self.outcome, self.status, self.detail = outcome, status, detail


class Workload:
    def __init__(self, copy: Copy) -> None:
        self.copy, self.settings = copy, copy.settings
        self._variables = {}
        for step in self.settings.steps:
            for name, value in (step.headers | (step.form or {})).items():
                copy.mask.consider(name, value.removeprefix("Bearer "))
            for blank in step.blanks:
                if blank.startswith("env."):
                    if (name := blank.removeprefix("env.")) not in os.environ:
                        raise Refused(f"the request {step} needs the environment variable {name}")
                    self._variables[blank] = os.environ[name]
                    copy.mask.add(os.environ[name])
        # A journey of --get is named by its address, which may hold a secret.
        self._shown = {name: copy.mask(name) for name in self.settings.journeys}
        # A certificate cannot be valid for the copy's port on loopback.
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    async def round(self) -> list[Sample]:
        """Has each user play each journey once, and then runs the test command. A user stops at a hang."""

        async def play_all() -> list[Sample]:
            samples = []
            for name, steps in self.settings.journeys.items():
                samples.append(await self._journey(self._shown[name], steps))
                if samples[-1].outcome == "hung":
                    break
            return samples

        played = await asyncio.gather(*(play_all() for _ in range(self.settings.users)))
        samples = [sample for each in played for sample in each]
        if self.settings.command:
            samples.append(await self.run(COMMAND, self.settings.command))
        await asyncio.sleep(PAUSE_S)
        return samples

    async def run(self, name: str, command: Command) -> Sample:
        ports = {f"{service}:{port}": self.copy.published((service, port)) for service, port in command.entries}
        words = [
            BLANK.sub(lambda blank: f"127.0.0.1:{ports[blank[1]]}" if blank[1] in ports else blank[0], word)
            for word in command.words
        ]
        if command.service:
            instances = self.copy.instances(command.service)
            words = ["docker", "exec", instances[0].id if instances else f"{self.copy.name}-{command.service}", *words]
        started = time.monotonic()
        try:
            code, output = await self.copy.run(words, command.deadline_s)
        except OSError as error:
            raise Refused(f"cannot run {name}, {words[0]}: {error.strerror}") from None
        latency_ms = (time.monotonic() - started) * 1000
        if code is None:
            return Sample(name, started, latency_ms, "hung", detail=f"{name} ran for over {command.deadline_s:g} s")
        if code:
            detail = f"{name} exited with {code}: {output[-MAX_DETAIL_CHARS:]}"
            return Sample(name, started, latency_ms, "failed", detail=detail)
        return Sample(name, started, latency_ms, "ok")

    async def _journey(self, name: str, steps: list[Step]) -> Sample:
        values: dict[str, Any] = self._variables | {"unique": secrets.token_hex(8)}
        # Each journey is a new visitor, with cookies and connections of its own.
        async with httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=None) as client:
            started, status = time.monotonic(), 0
            for step in steps:
                try:
                    status = await self._until_expected(client, step, values)
                except _Unexpected as problem:
                    detail = " ".join(self.copy.mask(f"{step}: {problem.detail}").split())[:MAX_DETAIL_CHARS]
                    latency_ms = (time.monotonic() - started) * 1000
                    return Sample(name, started, latency_ms, problem.outcome, problem.status, detail)
            return Sample(name, started, (time.monotonic() - started) * 1000, "ok", status)

    async def _until_expected(self, client: httpx.AsyncClient, step: Step, values: dict[str, Any]) -> int:
        give_up_at = time.monotonic() + step.within_s
        while True:
            try:
                return await self._request(client, step, values)
            except _Unexpected as problem:
                if problem.outcome == "hung" or time.monotonic() >= give_up_at:
                    raise
            await asyncio.sleep(PAUSE_S)

    async def _request(self, client: httpx.AsyncClient, step: Step, values: dict[str, Any]) -> int:
        path = BLANK.sub(lambda blank: quote(str(values[blank[1]]), safe="/"), step.path)
        headers = httpx.Headers({"Host": f"localhost:{step.port}"})
        try:
            headers.update({name: str(_filled(value, values)) for name, value in step.headers.items()})
            async with asyncio.timeout(self.settings.deadline_s):
                answer = await client.request(
                    step.method,
                    f"{step.scheme}://127.0.0.1:{self.copy.published((step.service, step.port))}{path}",
                    headers=headers,
                    json=_filled(step.document, values),
                    data=_filled(step.form, values),
                    content=step.body and str(_filled(step.body, values)),
                )
        except TimeoutError:
            raise _Unexpected("hung", 0, f"no answer in {self.settings.deadline_s:g} s") from None
        except (httpx.LocalProtocolError, httpx.InvalidURL, UnicodeError) as error:
            raise _Unexpected("failed", 0, f"it cannot be sent: {error}") from None
        except httpx.HTTPError:
            raise _Unexpected("failed", 0, "the connection ended with no answer") from None
        _check(answer, step.expect, values)
        for name, field in step.capture.items():
            values[name] = _field(answer, field)
            self.copy.mask.captured(f"{name} {field}", str(values[name]))
        return answer.status_code


def _filled(template: Any, values: dict[str, Any]) -> Any:
    """Fills the blanks in a text, or in every text of a document. A blank that stands alone keeps its value's type."""
    if isinstance(template, dict):
        return {key: _filled(each, values) for key, each in template.items()}
    if isinstance(template, list):
        return [_filled(each, values) for each in template]
    if not isinstance(template, str):
        return template
    if alone := BLANK.fullmatch(template):
        return values[alone[1]]
    return BLANK.sub(lambda blank: str(values[blank[1]]), template)


def _check(answer: httpx.Response, expected: Expectation, values: dict[str, Any]) -> None:
    status = answer.status_code
    if not (status in expected.status if expected.status else status < 400):
        raise _Unexpected("failed", status, f"status {status}: {_gist(answer)}")
    if (text := str(_filled(expected.contains, values))) not in answer.text:
        raise _Unexpected("failed", status, f"the answer lacks {text!r}: {_gist(answer)}")
    for field, wanted in _filled(expected.fields, values).items():
        if (found := _field(answer, field)) != wanted:
            raise _Unexpected("failed", status, f"{field} is {json.dumps(found)}, not {json.dumps(wanted)}")


def _gist(answer: httpx.Response) -> str:
    title = re.search(r"(?is)<title>(.*?)</title>", answer.text[:4096])
    return title[1] if title else answer.text


def _field(answer: httpx.Response, path: str) -> Any:
    """Returns the value at a dotted path into a JSON answer, such as ``items.0.id``."""
    try:
        value = answer.json()
        for part in path.split("."):
            value = value[int(part)] if isinstance(value, list) else value[part]
    except (ValueError, LookupError, TypeError):
        raise _Unexpected("failed", answer.status_code, f"the answer has no {path}: {_gist(answer)}") from None
    return value
