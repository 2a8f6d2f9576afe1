"""Keeps an application's secrets out of whatever is shown or saved."""

import base64
import contextlib
import json
import os
import re
from collections import deque
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

from dotenv import dotenv_values

from warroom.harness.targets.compose.project import Project, unescaped

MASK = "[secret]"
MIN_CHARS = 4
CAPTURED_KEPT = 5000
SECRET_NAME = re.compile(r"(?i)pass|pwd|secret|token|key|credential|auth|private|salt|cookie|session|signature")
SECRET_FLAG = re.compile(r"(?i)(pass|password|secret|token|key|auth)$")
RANDOM_LOOKING = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-][\w+/=-]{19,}")
PASSWORD_IN_TEXT = re.compile(r"(?i)://[^/:@\s]*:([^\s]+)@|(?:password|pwd|secret|token|key)=([^\s&;]+)")
NO_SECRETS = {"true", "false", "none", "null"}


def _names_a_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name)) and not name.upper().endswith(("_FILE", "_URL", "_HOST", "_PORT"))


class Masker:
    """Replaces each known secret in a text, as it is written plainly, in a URL, in JSON or in Base64."""

    def __init__(self, project: Project) -> None:
        self._spellings: set[str] = set()
        self._captured: deque[str] = deque(maxlen=CAPTURED_KEPT)
        self._public = NO_SECRETS | {name.lower() for name in project.services}
        dotenv = dotenv_values(project.folder / ".env", encoding="utf-8-sig")
        for name, value in dotenv.items():
            self.consider(name, value or "")
        for service in project.services.values():
            for name, value in (service.get("environment", {}) | service.get("build", {}).get("args", {})).items():
                self.consider(name, unescaped(value or ""))
            programs = (service.get("entrypoint"), service.get("command"), service.get("healthcheck", {}).get("test"))
            words = unescaped(" ".join(word for program in programs for word in program or []))
            for flag, value in re.findall(r"""(--[\w.-]+)[= ]+["']?([^\s"'-][^\s"']*)""", words):
                if SECRET_FLAG.search(flag):
                    self.add(value)
            self.consider("command", words)
        for secret in project.spec.get("secrets", {}).values():
            if variable := secret.get("environment"):
                self.add(os.environ.get(variable) or dotenv.get(variable) or "")
            with contextlib.suppress(KeyError, OSError):
                for line in Path(unescaped(secret["file"])).read_text(errors="replace").splitlines():
                    self.add(line.strip())

    def consider(self, name: str, value: str) -> None:
        """Adds a value if its name or its look says that it is a secret, and any password that it holds."""
        if _names_a_secret(name) or RANDOM_LOOKING.fullmatch(value):
            self.add(value)
        for in_url, in_setting in PASSWORD_IN_TEXT.findall(value):
            self.add(in_url or in_setting)
            self.add(unquote(in_url))

    def add(self, secret: str) -> None:
        self._spellings.update(self._spellings_of(secret))

    def captured(self, name: str, value: str) -> None:
        """Adds a value from an answer if its name says that it is a secret. Only the newest of these are kept."""
        if _names_a_secret(name):
            self._captured.extend(self._spellings_of(value))

    def _spellings_of(self, secret: str) -> set[str]:
        spellings = set()
        for each in (secret, *secret.splitlines()):
            if len(each) >= MIN_CHARS and each.lower() not in self._public:
                encoded = base64.b64encode(each.encode(errors="replace")).decode()
                spellings |= {each, quote(each, safe=""), quote_plus(each), json.dumps(each)[1:-1], encoded}
        return spellings

    def setting(self, name: str, value: str) -> str:
        """Masks a named value. Unlike a text, it is hidden even if it is too short or common to be searched for."""
        return MASK if value and _names_a_secret(name) else self(value)

    def __call__(self, text: str) -> str:
        present = sorted({each for each in (*self._spellings, *self._captured) if each in text}, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, present)), MASK, text) if present else text
