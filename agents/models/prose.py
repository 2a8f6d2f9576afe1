"""Tells a line of English from a console line or a line of SQL. Many commands are English words too."""

import re
from typing import Any

from warroom.harness.errors import Refused
from warroom.harness.language import console
from warroom.harness.language.action import action_model
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import Topology

_ONE_WORD = ("version", "prefix", "job", "metric", "trace_id", "alert_id", "incident_id")
"""The values of these parameters hold no space."""
_FREE_TEXT = ("text", "query", "command", "new", "reason")
_QUOTES = re.compile(r"""'[^']*'|"[^"]*\"""")
_GRAMMAR = re.compile(
    r"(?i)\S+ +(?:is|are|was|were|has|have|had|seems?|looks?|appears?|shows?|will|would|should|could|might|may|can"
    r"|does|did|the|an?|and|or|but|for|to|of|with|until|it|this|that|me|us)(?:n't)?(?: |$)"
)
"""This matches a line whose second word makes the first one part of a sentence."""
_SQL_WORDS = re.compile(
    r"(?i)(?:select|insert|update|delete|create|alter|drop|grant|revoke|vacuum|analyze|reindex|explain|show|truncate"
    r"|begin|commit|rollback|with|set|from|values|returning|join|left|right|inner|full|cross|natural|on|group|order"
    r"|having|limit|offset|fetch|union|except|intersect|as|is|in|not|like|ilike|between|case|when|then|else|end|for|to)\b"
)
_SQL_UNFINISHED = re.compile(r"(?i)(?:[,(=]|\b(?:select|distinct|from|where|and|or|not|by))\s*$")
_NO_PARAMETER = re.compile(r"#|```|<|[-*_=]{3}|[A-Z][a-z]+$")
_SQL_CONDITION = re.compile(r"(?i)(?:where|and|or|using)\b")
_OPERATOR = re.compile(r"(?i)[=<>~]|\b(?:is (?:not )?(?:null|true|false)|in ?\(|i?like '|between \S+ and|exists ?\()")


def fields_of(line: str, topology: Topology) -> dict[str, Any] | None:
    """Returns the fields of the action that the console makes of the line, or None if it refuses the line."""
    try:
        return action_model(topology).parse(line).fields()
    except Refused:
        return None


def is_sql_command(line: str) -> bool:
    return bool(re.match(r"(?i)(?:run_)?sql(?:\s|$)", line))


def is_command(line: str, topology: Topology, expected: bool) -> bool:
    """Returns whether the line is meant for the console, which may still refuse it.

    A word with a capital starts a sentence or a heading, unless the rest of the line shows otherwise, or the word
    stands alone where a command is ``expected``.
    """
    word, _, rest = without_comment(line, topology).replace("\t", " ").partition(" ")
    if not console.knows(word):
        return False
    if is_sql_command(line):
        databases = "|".join(re.escape(each.name) for each in topology.services if each.role in ("primary", "standby"))
        statement = re.sub(rf"(?i)^(?:{databases})\b", "", rest.strip()).strip(' "(')
        if _SQL_WORDS.match(statement):
            return word.islower() or not statement.endswith(".")
        return word.islower() and not _GRAMMAR.match(line)
    if word.lower() in ("report", "echo"):
        return word.islower()
    fields = fields_of(f"{word} {rest}", topology)
    if _GRAMMAR.match(line) and not (word.islower() and fields and "path" in fields):
        return False
    if word.islower():
        return not any(" " in (fields or {}).get(name, "") for name in _ONE_WORD)
    if not rest:
        return expected
    if fields is None or rest.endswith((".", "!", "?", ":")):
        return False
    if word.lower() == "redis":
        return rest.split()[0].isupper()
    single_words = not any(" " in str(value) for value in fields.values())
    return single_words and ("service" in fields or bool(re.search(r"[_/\d]", rest)))


def without_comment(line: str, topology: Topology) -> str:
    """Returns the line without a shell's comment, unless that could be a part of its last parameter."""
    command = re.split(r"\s#+\s", line)[0].strip()
    fields = fields_of(command, topology) if command != line.strip() else None
    return command if fields and not fields.keys() & {*_FREE_TEXT, "path"} else line.strip()


def is_sentence(line: str) -> bool:
    line = line.strip(" \t*_()")
    if re.search(r"(?:[\w)`'\"][.!?]|\w \w+:)$", line):
        return True
    return bool(re.match(r"(?:[A-Z][a-z']*[,:]?|[a-z']+ [a-z']+) [\w`']\S* \S", line)) and not _OPERATOR.search(line)


def is_remark(reading: object) -> bool:
    """Returns whether a line that follows a command is a sentence about it, though it starts with a command's word."""
    return isinstance(reading, str) and not is_sql_command(reading) and is_sentence(reading) and reading[-1] in ".!?"


def forbids(line: str) -> bool:
    """Returns whether the line introduces what follows as something not to do."""
    return bool(re.search(r"(?i)(?:\bavoid|(?:\bnot|\bnever|n't) (?:run|use|call|type|do))\b[^.,;]{0,40}$", line))


def runs_on(command: str, following: str, topology: Topology) -> bool:
    """Returns whether what follows a command that is not SQL could be the rest of it."""
    line = following.partition("\n")[0].strip()
    fields = fields_of(without_comment(command, topology), topology)
    if line and (command.rstrip().endswith("\\") or re.search(r""" (?:'[^']*|"[^"]*)$""", _QUOTES.sub("", command))):
        return True
    if fields is None or not (parameters := list(ActionType(fields["action_type"]).spec.parameters)):
        return False
    unfilled = [name for name in parameters if name not in fields]
    if any(re.match(rf"(?i)\W*{name}\W*[:=]", following) for name in unfilled):
        return True
    if not line or is_sentence(line) or is_command(line, topology, expected=False) or _NO_PARAMETER.match(line):
        return False
    return parameters[-1] in (*unfilled, *_FREE_TEXT, "value", "root_cause")


def is_sql_condition(line: str) -> bool:
    """Returns whether the line narrows a statement. To play the statement without it would change other rows."""
    condition = _SQL_CONDITION.match(line)
    return bool(condition and (condition[0].isupper() or _OPERATOR.search(line)))


def continues_sql(statement: str, line: str, topology: Topology) -> bool:
    """Returns whether the line belongs to the statement.

    In doubt it does: the database refuses English, but runs a half.
    """
    if not line or statement.count("'") % 2 or is_sql_condition(line):
        return True
    if line.startswith(("```", "~~~", "</")):
        return False
    if _SQL_UNFINISHED.search(statement[-100:]):
        return True
    if is_command(line.strip("`*"), topology, expected=False) and fields_of(line.strip("`*"), topology):
        return False
    if "--" in line or "WHERE" in line:
        return True
    if line.endswith((".", "!", "?", ":")):
        return not is_sentence(line)
    if _SQL_WORDS.match(line) or _SQL_CONDITION.match(line):
        return True
    is_english = line[0].isupper() and is_sentence(line) and " where " not in line
    return not (is_english or statement.rstrip().endswith(";"))
