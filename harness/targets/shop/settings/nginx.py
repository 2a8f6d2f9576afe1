"""nginx.conf. nginx never reads the responder's text, only a file written from the directives that were allowed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files

from warroom.harness.errors import Refused, StateRefused
from warroom.harness.targets.shop.settings import nginx_values
from warroom.services.conventions import DIRECT_HEADER

_ADDRESS = r"all|[\d.]{7,15}(/\d\d?)?"
_TEXT = r'"[\w$:/ -]*"|[\w$:/-]+'
BLOCKS = {"events": "", "http": "", "server": "", "location": r"(= )?/[\w/.-]*"}
DIRECTIVES = {
    "worker_connections": r"\d{1,4}",
    "include": r"upstreams\.conf",
    "listen": r"\d{2,5}",
    "client_max_body_size": r"\d{1,4}[kK]?|\d[mM]",
    "allow": _ADDRESS,
    "deny": _ADDRESS,
    "return": r"[245]\d\d",
    "proxy_pass": r"http://gateway",
    "proxy_http_version": r"1\.[01]",
    "proxy_set_header": rf"[\w-]+ ({_TEXT})",
    "proxy_read_timeout": r"\d{1,4}(ms|s)?|\d{1,2}m",
    "proxy_cache": r"pages|off",
    "proxy_cache_key": _TEXT,
    "proxy_cache_valid": r"(\d{3} )*\d{1,2}d",
    "proxy_cache_bypass": _TEXT,
    "proxy_no_cache": _TEXT,
}


@dataclass
class Directive:
    name: str
    arguments: str
    children: list["Directive"] = field(default_factory=list)

    def walk(self) -> Iterator["Directive"]:
        for child in self.children:
            yield child
            yield from child.walk()


def _check_shape(allowed: dict[str, str], name: str, arguments: str) -> None:
    if name not in allowed:
        raise Refused(f"unknown or locked directive {name!r}; choose from: {', '.join(allowed)}")
    if not re.fullmatch(allowed[name], arguments, re.ASCII):
        raise Refused(f"{name} cannot be {arguments!r}; it must match {allowed[name] or 'nothing'}")
    if name == "proxy_set_header" and arguments.split()[0].lower() == DIRECT_HEADER:
        raise Refused(f"the header {DIRECT_HEADER} is locked, since it lifts the gateway's quotas")


class NginxSettings:
    default = files("warroom.services.edge").joinpath("nginx.conf").read_text()

    def check(self, text: str) -> Directive:
        top = Directive("", "")
        open_blocks = [top]
        *pieces, rest = re.split(r"([;{}])", re.sub(r"#.*", "", text))
        for words, end in zip(pieces[::2], pieces[1::2], strict=True):
            name, _, arguments = " ".join(words.split()).partition(" ")
            if end == "}":
                if name or open_blocks.pop() is top:
                    raise Refused(f"unexpected }} after {words.strip()!r}")
                continue
            _check_shape(BLOCKS if end == "{" else DIRECTIVES, name, arguments)
            directive = Directive(name, arguments)
            open_blocks[-1].children.append(directive)
            if end == "{":
                open_blocks.append(directive)
            if len(open_blocks) > 8:
                raise Refused("blocks are nested too deeply")
        if rest.strip() or len(open_blocks) > 1:
            raise Refused("the file ends before a ; or a }")
        for block in (top, *top.walk()):
            names = {child.name for child in block.children}
            # Left to itself, nginx would listen on the machine's port 80, and look ``gateway`` up in DNS.
            if block.name == "server" and "listen" not in names:
                raise Refused("a server needs a listen directive")
            if block.name == "http" and "include" not in names:
                raise Refused("http needs include upstreams.conf")
        return top

    def check_value(self, key: str, value: str) -> None:
        _check_shape(DIRECTIVES, key, value)
        nginx_values.check_value(key, value)

    def with_value(self, text: str, key: str, value: str) -> str:
        _check_shape(DIRECTIVES, key, value)
        names = [directive.name for directive in self.check(text).walk() if directive.name in DIRECTIVES]
        if names.count(key) != 1:
            single = ", ".join(name for name in names if names.count(name) == 1)
            raise StateRefused(f"{key!r} does not stand once in nginx.conf; use edit_file, or choose from: {single}")
        uncommented = re.sub(r"#.*", lambda comment: " " * len(comment[0]), text)
        [directive] = re.finditer(rf"(?:^|(?<=[;{{}}]))\s*({key}\s[^;]*);", uncommented)
        return f"{text[: directive.start(1)]}{key} {value}{text[directive.end(1) :]}"
