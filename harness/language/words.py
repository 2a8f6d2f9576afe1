"""The words of a typed line: how they are quoted, and the shell syntax that must not be taken for text."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from warroom.harness.errors import Refused

LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]")
DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*"'
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_SHELL_SYNTAX = {
    re.compile(r";|&&|\|\||^&|&$"): "a step takes one command, so send them one at a time",
    re.compile(r"\|"): "there are no pipes; to filter, give TEXT to logs, cat or grep",
    re.compile(r"^\d?[<>]|>/"): "there is no redirection",
    re.compile(r"`|\$\(|^\$'"): "there are no backticks, fences or substitutions",
    re.compile(r"^#|^//"): "there are no comments",
    re.compile(r"^[-\u2013\u2014]"): "there is no such flag",
    re.compile(r"^[\u2018\u201c]"): "quotes must be straight",
}


@dataclass(frozen=True)
class Word:
    text: str
    """This is what the word stands for, with its quotes taken off and its escapes read."""
    typed: str
    start: int
    quoted: bool


class Quoting:
    """Quotes as a shell reads them, except that a quote inside a word, as in can't, is just a letter."""

    stretch = re.compile(rf"{DOUBLE_QUOTED}|'[^']*'|\\'", re.DOTALL)

    def __init__(self) -> None:
        self._word = re.compile(rf"((?:{self.stretch.pattern})+(?=\s|\Z))|\S+", re.DOTALL)

    def split(self, line: str) -> Iterator[Word]:
        """Raises Refused on coming to a quote that is left open, or to a line break outside quotes."""
        end = 0
        for match in self._word.finditer(line):
            typed, quoted = match[0], bool(match[1])
            refuse_line_break(line[end : match.start()])
            if not quoted and typed[0] in "'\"" and not self.stretch.match(typed):
                raise Refused(f"the quote that opens {typed[:50]!r} must close at the end of a word")
            text = self.stretch.sub(self._unquote, typed) if quoted else self.unescape(typed)
            yield Word(text, typed, match.start(), quoted)
            end = match.end()

    def _unquote(self, stretch: re.Match[str]) -> str:
        return "'" if stretch[0] == r"\'" else self._inside(stretch[0])

    def _inside(self, stretch: str) -> str:
        return re.sub(r'\\(["\\])', r"\1", stretch[1:-1]) if stretch.startswith('"') else stretch[1:-1]

    def unescape(self, unquoted: str) -> str:
        return unquoted

    def quote(self, text: str) -> str:
        """Returns a word that stands for the text, and cannot be taken for a flag, a named parameter or a comment."""
        word = shlex.quote(text)
        return f"'{text}'" if word == text and re.match(r"-|//|\w*=", text) else word


class EscapedQuoting(Quoting):
    """Quotes for a file's text, in which a backslash escape means the same in either kind of quotes or in none."""

    stretch = re.compile(rf"{DOUBLE_QUOTED}|'(?:[^'\\]|\\.)*'|\\'", re.DOTALL)

    def _inside(self, stretch: str) -> str:
        return self.unescape(stretch[1:-1])

    def unescape(self, unquoted: str) -> str:
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), unquoted)

    def quote(self, text: str) -> str:
        return super().quote(text.replace("\\", r"\\").replace("\n", r"\n").replace("\r", r"\r"))


PLAIN, ESCAPED = Quoting(), EscapedQuoting()


def refuse_line_break(text: str) -> None:
    if LINE_BREAK.search(text):
        raise Refused("a step takes one command on one line, so send them one at a time")


def refuse_shell_syntax(unquoted: str) -> None:
    """Raises Refused if a shell would take the word for more than text."""
    for syntax, why in _SHELL_SYNTAX.items():
        if syntax.search(unquoted):
            raise Refused(f"cannot take {unquoted[:50]!r}: {why}. Leave it out, or quote it if it is text")


def redis_words(command: str) -> list[str]:
    """Returns the words that Redis is sent. Raises Refused if they might be several commands, or not the ones meant."""
    refuse_line_break(command)
    # A negative number is no flag, and the rules of an ACL are no flags or redirections.
    plain = r"[>-][\w@-]+" if command.lower().startswith("acl ") else r"-(inf|[\d.]*)"
    for word in PLAIN.split(command):
        if word.typed.startswith('"') and re.search(r"\\[nrtx]", word.typed):
            raise Refused("escapes such as \\n are not read here; in single quotes a backslash is plain text")
        if word.quoted or re.fullmatch(plain, word.typed, re.IGNORECASE):
            continue
        refuse_shell_syntax(word.typed)
        if re.search(r"""['"\\]""", re.sub(r"""\\['"]""", "", word.typed)):
            raise Refused(f"put {word.typed[:50]} in single quotes, since it holds a quote or a backslash")
    try:
        return shlex.split(command)
    except ValueError as error:
        raise Refused(f"cannot split the command: {error}") from None
