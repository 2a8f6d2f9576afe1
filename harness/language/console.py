"""The console: the same actions as a line of text. It is parsed, and never handed to a shell.

Each word of a line either fills a parameter or has the line refused. None is dropped, or taken for something else.
"""

import re
from collections.abc import Container
from dataclasses import replace
from typing import Any

from warroom.harness.errors import Refused
from warroom.harness.language import spellings
from warroom.harness.language.declarations import ActionType, Spec
from warroom.harness.language.words import (
    DOUBLE_QUOTED,
    ESCAPED,
    PLAIN,
    Quoting,
    Word,
    refuse_line_break,
    refuse_shell_syntax,
)
from warroom.harness.records.topology import Topology
from warroom.observability.logs import LEVELS

WORDS = {each.spec.word: (each, each.spec) for each in ActionType}
"""Each word of the console is mapped to its action, and to the declaration by which its parameters are read."""
FAMILIAR = {
    word: (each, replace(each.spec, word=word, takes=takes, summary=f"The same as {each.spec.word}"))
    for each in ActionType
    for word, takes in each.spec.familiar.items()
}
WORDS |= FAMILIAR

_HABITUAL_FLAGS = {
    "grep": r"-[iF]+|--ignore-case|--fixed-strings",
    "kill": r"-(9|KILL|SIGKILL)",
    "ls": r"-[1AahlR]+",
    "ps": r"-?[auxw]+|-[AeFfw]+",
    "top": r"-b|-b?n1",
}
"""These flags ask for what the command does anyway."""
_VERBATIM = ("query", "command", "body")
"""These parameters take the rest of the line as it was typed, quotes and all."""
_PHRASES = ("text", "value", "new", "root_cause")
"""These parameters may be several words when they come last."""
_AFTER_SERVICE = {"version": r"v?\d.*", "trace_id": r"[\da-f]+"}
"""These parameters have these shapes. Any other word in their place is a misspelt service."""
_ANOTHER_FILE = re.compile(r"/?(etc|opt|var)/")


def knows(word: str) -> bool:
    return word.lower() in WORDS or word.lower() in spellings.ACTIONS


def commands(topology: Topology) -> dict[str, Spec]:
    """Returns the words that a target offers, with their declarations."""
    return {word: spec for word, (action_type, spec) in WORDS.items() if action_type in topology.actions}


def parse(line: str, topology: Topology) -> dict[str, Any]:
    """Returns the fields that a line gives, for ``Action`` to check. Raises Refused, and says what to type."""
    word, rest = _first_word(line.strip())
    word = word.lower()
    if not knows(word):
        bare = "" if re.fullmatch(r"[\w-]*", word) else " (type one bare command, with no prompt, fence or punctuation)"
        raise Refused(f"unknown command {word[:50]!r}{bare}; choose from: {', '.join(commands(topology))}")
    name, spec = WORDS.get(word) or (word, spellings.ACTIONS[word].spec)
    try:
        match spec.word:
            case "sql" | "redis" | "shell":
                fields = _statement(spec, rest, topology.spellings)
            case "report" | "echo":
                fields = _report(spec, rest)
            case "probe" | "provider":
                fields = _http_request(rest)
            case "approve":
                fields = _request(rest, topology.spellings)
            case _:
                fields = _parameters(spec, rest, _service_words(topology))
    except Refused as refusal:
        raise Refused(f"{refusal} (console: {spec.usage})") from None
    return {"action_type": name} | fields


def _service_words(topology: Topology | None) -> set[str]:
    """Returns the words that name a service, or one of its instances."""
    return {*topology.spellings, *topology.instance_owners} if topology else set()


def _first_word(text: str) -> tuple[str, str]:
    """Returns the first word, and all that follows it, including the space."""
    text = text.lstrip()
    word = re.split(r"\s", text, maxsplit=1)[0]
    return word, text.removeprefix(word)


def _statement(spec: Spec, rest: str, services: Container[str]) -> dict[str, str]:
    fields = {}
    first, remainder = _first_word(rest)
    if "service" not in spec.parameters:
        refuse_line_break(rest)
    elif "service" in spec.required or first.lower() in services:
        fields["service"], rest = first, remainder
    rest = rest.strip()
    return fields | {spec.takes[-1].name: _prose(rest) if re.fullmatch(DOUBLE_QUOTED, rest, re.DOTALL) else rest}


def _prose(typed: str) -> str:
    """Returns free text as it was typed, or without its quotes if the whole of it is quoted."""
    typed = typed.strip()
    try:
        word = next(PLAIN.split(typed), None)
    except Refused:
        return typed
    return word.text if word and word.typed == typed else typed


def _report(spec: Spec, rest: str) -> dict[str, str]:
    if re.fullmatch(r"\s*--?[a-z]+", rest):
        refuse_shell_syntax(rest.strip())
    if spec.word == "echo" and re.search(r"^\s*-[neE]+\s|(?<![-=])>|\||&&", PLAIN.stretch.sub("", rest)):
        raise Refused("echo only posts a report, with no flag, pipe or redirection; a file is changed with edit")
    return {"text": _prose(rest)}


def _http_request(rest: str) -> dict[str, str]:
    """Reads a request. Its body is the rest of the line, bare or in quotes."""
    method, rest = _first_word(rest)
    path, body = _first_word(rest)
    return {"method": method, "path": _prose(path), "body": _prose(body)}


def _request(rest: str, services: Container[str]) -> dict[str, str]:
    wanted = next(PLAIN.split(rest), None)
    if wanted is None:
        return {}
    reason = rest[wanted.start + len(wanted.typed) :]
    if _prose(reason) == reason.strip():  # Outside quotes, a second line may be the action itself, sent too soon.
        refuse_line_break(reason)
    if not wanted.quoted and wanted.text.lower() in WORDS:
        spec, following = WORDS[wanted.text.lower()][1], _first_word(reason)[0].lower()
        like_a_parameter = following in services or re.search(r"[:*\d]", following)
        if spec.required or (spec.parameters and like_a_parameter):
            raise Refused("put the whole action in quotes, as in approve 'restart db' REASON")
    return {"action": wanted.text, "reason": _prose(reason)}


def _quoting(spec: Spec) -> Quoting:
    return ESCAPED if "old" in spec.parameters else PLAIN


def _parameters(spec: Spec, rest: str, services: Container[str]) -> dict[str, str]:
    quoting, habitual = _quoting(spec), _HABITUAL_FLAGS.get(spec.word, "")
    words = [word for word in quoting.split(rest) if not re.fullmatch(habitual, word.typed)]
    taken: dict[str, list[Word]] = {}
    for name in spec.parameters:
        last = name == spec.takes[-1].name
        if words and (last or name in spec.required or _fills(spec, name, words[0].text, len(words), services)):
            count = len(words) if last and name in _PHRASES else 1
            taken[name], words = words[:count], words[count:]
    _refuse_misreadings(spec, taken)
    for word in words:
        if not word.quoted:
            refuse_shell_syntax(word.typed)
    if words:
        advice = "; it takes one of each, and a parameter that holds spaces needs quotes" if spec.parameters else ""
        raise Refused(f"{spec.word} has no place for {words[0].text[:50]!r}{advice}")
    fields = {}
    for name, phrase in taken.items():
        if len(phrase) == 1 or name == "root_cause":
            fields[name] = " ".join(word.text for word in phrase)
        elif phrase[0].quoted:
            raise Refused(f"{phrase[1].text[:50]!r} follows the quoted {name.upper()}; put all of it in the quotes")
        else:
            fields[name] = quoting.unescape(rest[phrase[0].start :])
    return fields


def _fills(spec: Spec, name: str, word: str, words_left: int, services: Container[str]) -> bool:
    """Says whether a word is meant for an optional parameter that others follow. An empty one holds its place."""
    word, last = word.lower(), spec.takes[-1].name
    if not word:
        return True
    if name == "level":
        return word in LEVELS or word in spellings.LEVELS
    if name == "incident_id":
        return word.startswith("inc-")
    if word in services:
        return True
    if last in _AFTER_SERVICE and not re.fullmatch(_AFTER_SERVICE[last], word):
        return True
    return words_left > 1 and last not in _PHRASES


def _refuse_misreadings(spec: Spec, taken: dict[str, list[Word]]) -> None:
    """Raises Refused for the habits of other consoles, whose words would mean another thing as parameters here."""
    first = {name: phrase[0] for name, phrase in taken.items()}
    if spec.word == "sed" and any(re.fullmatch(r"s([/|#])(?>.*?\1).*\1\w*", word.text) for word in first.values()):
        raise Refused("sed takes no script; give the old text and the new as two words")
    if re.match(r"[\w-]+ ?=", " ".join(first[name].typed for name in ("key", "value") if name in first)):
        raise Refused("put a space, and no =, between the key and its value")
    if spec.word == "edit" and any(word.typed == first["old"].typed for word in taken.get("new", [])[1:]):
        raise Refused("it is not clear where OLD ends; put OLD and NEW in quotes")
    if spec.word == "kill" and "pid" in first and first["pid"].typed.startswith("-"):
        raise Refused("kill ends the process, and sends no other signal")
    for name, phrase in taken.items():
        for word in phrase:
            if word.quoted:
                continue
            label, equals, _ = word.typed.partition("=")
            if equals and label in spec.parameters and name not in ("old", "new", "value"):
                raise Refused(f"parameters go by their order, so leave out {label}=")
            refuse_shell_syntax(_without_config_syntax(spec, name, word, taken))
    if spec.word == "cat" and "text" in first and _ANOTHER_FILE.match(first["text"].typed):
        raise Refused("cat reads one file; to search it for a path, quote the path")


def _without_config_syntax(spec: Spec, name: str, word: Word, taken: dict[str, list[Word]]) -> str:
    """Returns the word without the marks of a config file: an ACL's rule, a directive's end or a comment."""
    text = word.typed
    if name == "value" and taken["key"][0].text.lower() == "user":
        return re.sub(r"^[>-](?=[\w@])", "", text)
    if name == "value":
        return re.sub(r"^-(?=\d)", "", text)
    if name in ("old", "new") and word is taken[name][-1] and not text.startswith(("'", '"')):
        text = text.removesuffix(";") or text
        if len(taken[name]) == 1 and not (spec.word == "sed" and re.fullmatch(r"-\w{1,2}", text)):
            return re.sub(r"^[#>-](?=[\w@])", "", text)
    return text


def line_of(action: dict[str, Any] | str) -> str:
    """Returns a saved action as a line to be shown. One that made no sense stays as it was sent."""
    return action if isinstance(action, str) else format_line(action)


def format_line(fields: dict[str, Any], topology: Topology | None = None) -> str:
    """Returns the line that ``parse`` reads as these fields. The topology tells which values look like services."""
    spec, services = ActionType(fields["action_type"]).spec, _service_words(topology)
    words: list[str] = []
    following = None
    for name in reversed(spec.parameters):
        if name in fields:
            following = str(fields[name])
            words.append(_format_word(spec, name, following, services))
        elif following is not None and spec.word != "sql" and _fills(spec, name, following, 1, services):
            following = ""
            words.append("''")
    return " ".join((spec.word, *reversed(words)))


def _format_word(spec: Spec, name: str, text: str, services: Container[str]) -> str:
    if name in _VERBATIM:
        like_a_service = name == "query" and _first_word(text)[0].lower() in services
        if like_a_service or re.fullmatch(DOUBLE_QUOTED, text, re.DOTALL):
            return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'
        return text
    word = _quoting(spec).quote(text)
    like_a_file = spec.word == "cat" and name == "text" and _ANOTHER_FILE.match(word)
    return f"'{word}'" if like_a_file or (name == "action" and word == text) else word


def help_text(topology: Topology) -> str:
    return "\n".join(f"{spec.usage:<44}{spec.summary}" for spec in commands(topology).values())
