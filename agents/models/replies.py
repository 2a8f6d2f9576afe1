"""Finds the one action in what a language model wrote. Whatever could be read in two ways is no action."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from warroom.agents.models import prose
from warroom.harness.language import console
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.topology import Topology

MAX_ANSWER_CHARS = 20_000


@dataclass(frozen=True)
class NoAction:
    """A reply, or a tool call, that cannot be played. It costs a step."""

    why: str
    advice: str = "Answer with one command, alone on its line."


Reading = str | dict[str, Any] | NoAction
"""A reply is read as a console line, as an action's fields, or as no action."""

CUT_OFF = NoAction("the reply was cut off", "Think and write less before you act.")
EMPTY = NoAction("the reply was empty", "Give one action, outside your reasoning.")
BROKEN_CALL = NoAction("the tool call could not be read", "Its arguments must be one valid JSON object.")
_BARE_SQL = NoAction("the reply has SQL outside a command", "Write sql and then the whole statement, in one piece.")

_THOUGHT = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|analysis|scratchpad|reflection)"
_REASONING_START = re.compile(
    rf"(?im)(?:^[ \t]*|(?<=>))(?:<{_THOUGHT}>|\[THINK\]|◁think▷|<\|channel\|?>(?:analysis|thought))"
)
_REASONING_END = re.compile(
    rf"(?i)</{_THOUGHT}>|\[/THINK\]|◁/think▷|<channel\|>|<\|channel\|>final<\|message\|>|assistantfinal"
)
_CONTROL_TOKEN = re.compile(
    r"(?:<\|(?:im_end|eot_id|eom_id|end|return|endoftext)\|>|</s>|<end_of_turn>)$|<\|(?:begin|end)_of_box\|>"
)
_LABEL = r"(?:(?:next|final|my) )?(?:action|command|answer|console|run|step)"
_LEAD = re.compile(
    r"(?i)(?:[-*+•>$] +|\d+[.)] +|\[TOOL_CALLS\] *|<\|(?:python_tag|tool_call)\|>\[?)*"
    rf"(?P<label>(?:#+ )?(?:{_LABEL}:|\*\*{_LABEL}(?:\*\*:|:\*\*))\s*)?"
)
_QUOTED = re.compile(
    r"(?s)(?P<mark>`{1,2}(?!`)|\*{1,3}|__|\")(?P<inside>(?:(?!(?P=mark)).)+)(?P=mark)"
    r"\.?(?:[ \t]*(?:\n|$)|(?P<before_sentence> +(?=[A-Z][a-z])))"
)
_QUOTED_AFTER_COLON = re.compile(r": +(`[^`\n]+`|\*\*[^\n]+\*\*)\.?$")
_LIST_ITEM = re.compile(r"(?m)^[ \t]*(?:[-*+•]|\d+[.)]) ")
_FENCE = re.compile(r"(?s)(?P<mark>```+|~~~+)(?:(?P<language>[\w+-]*)[ \t]*\n)?(?P<inside>.*?)(?:(?P=mark)|$)")
_TAG = re.compile(r"(?s)<(?P<name>[\w-]+)(?: [^<>\n]*)?>(?P<inside>.*?)</(?P=name)>")
_OPENING = re.compile(r"```|~~~|<[\w-]+[ >]|\{")

_TOOLS = "|".join(ActionType)
_NAME_THEN_JSON = re.compile(
    rf"(?:<function=|functions\.)?(?P<name>{_TOOLS})(?:[\s:(>]|\[ARGS\]|Action Input:|```json)*(?=\{{)"
)
_KEYWORD = re.compile(r"""(\w+)=("[^"\\]*"|'[^'\\]*'|\d+)(?:, *)?""")
_PYTHON_CALL = re.compile(rf"\[?(?P<name>{_TOOLS})\((?P<inside>(?:{_KEYWORD.pattern})*)\)\]?[ \t]*(?:\n|$)")
_XML_PARAMETER = re.compile(r"(?s)<parameter=(\w+)>\n?(.*?)\n?</parameter>\s*")
_XML_CALL = re.compile(r"(?s)<function=(?P<name>\w+)>\s*(?P<inside>.*?)</function>")
_CALL_MARKUP = re.compile(
    rf"(?i)<(?:function|invoke|name|param\w*|args?|arg_key|arguments|approve|(?!shell)(?:{_TOOLS}))\b"
    r"|<\|tool_call|tool▁call|^\W*(?:action input|arguments|args|parameters)\W*:"
)
_NAME_KEYS = ("name", "tool", "tool_name", "function", "function_call", "tool_call", "action")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_REMARK_KEYS = ("id", "type", "index", "thought", "reasoning", "explanation")


def as_action(reading: Reading) -> str | dict[str, Any]:
    """Returns what to pass to ``step``. For a NoAction, that is an action whose refusal quotes the reason."""
    return {"action_type": f"none: {reading.why}"} if isinstance(reading, NoAction) else reading


def is_cut_off(finish_reason: object) -> bool:
    return str(finish_reason).lower() in ("length", "max_tokens", "model_length", "content_filter")


def parse_arguments(arguments: object) -> dict[str, Any] | None:
    """Returns a call's arguments, given as an object, as JSON or as JSON within JSON, or None if they are no object."""
    while isinstance(arguments, str) and arguments.strip():
        try:
            arguments = from_json(arguments, allow_inf_nan=False)  # Unlike json.loads, it bounds the nesting.
        except ValueError:
            return None
    if arguments is None or isinstance(arguments, str):
        return {}
    return arguments if isinstance(arguments, dict) else None


def read_call(name: str, arguments: object) -> Reading:
    """Returns the action of a tool call. A server may leave its model's prefix or channel in the name."""
    name = name.removeprefix("functions.").partition("<|")[0].strip()
    fields = parse_arguments(arguments)
    if fields is None:
        return BROKEN_CALL
    if fields.get("action_type", name) != name:
        return NoAction("the tool call names two actions", "Leave action_type out of its arguments.")
    return {"action_type": name} | fields


def read_text(reply: str, topology: Topology) -> Reading:
    """Returns the action in a finished reply: a console line, or a tool call that the server left in the text."""
    answer = _without_reasoning(reply.replace("\r\n", "\n").removeprefix("\ufeff")).strip()
    answer = _CONTROL_TOKEN.sub("", answer).strip()
    if _REASONING_START.search(answer):
        return CUT_OFF
    if len(answer) > MAX_ANSWER_CHARS:
        return NoAction(f"the reply is over {MAX_ANSWER_CHARS} characters")
    try:
        found = list(_readings(answer, topology, expected="\n" not in answer)) or _after_colon(answer, topology)
    except RecursionError:
        return NoAction("the reply is nested too deeply")
    for reading in found:
        if isinstance(reading, NoAction):
            return reading
    if any(reading != found[0] and not prose.is_remark(reading) for reading in found):
        return NoAction("the reply holds several commands", "Give only the next one.")
    if found:
        return found[0]
    if "\n" not in answer and prose.fields_of(answer, topology) is None:
        return answer  # The console's own refusal says best what is wrong with it.
    return NoAction("the reply holds no command")


def read_unfinished(reply: str, topology: Topology) -> Reading:
    """Returns the action in a reply that was stopped early.

    Only a first line that is surely the whole command is played.
    """
    line, line_end, _ = reply.lstrip().partition("\n")
    if not line_end:
        words = line.split()
        return CUT_OFF if words and console.knows(words[0]) else line
    reading = read_text(line, topology)
    if isinstance(reading, str) and prose.is_sql_command(reading) and not reading.endswith(";"):
        return NoAction("the SQL was cut off at a line break", "Write it on one line.")
    return reading


def _without_reasoning(reply: str) -> str:
    """Returns what stands before and after the reasoning.

    A chat template may have opened that before the reply began.
    """
    *reasoning, after = _REASONING_END.split(reply)
    start = _REASONING_START.search(reasoning[0]) if reasoning else None
    return reply[: start.start()] + after if start else after


def _readings(text: str, topology: Topology, expected: bool) -> Iterator[Reading]:
    """Yields each command and call, in order. ``expected`` says that the text stands where only a command would."""
    forbidden, has_list = False, len(_LIST_ITEM.findall(text)) > 1
    while text := text.lstrip():
        lead = _LEAD.match(text)
        assert lead
        one_of_several = has_list and _LIST_ITEM.match(text) and not lead["label"]
        text = text[lead.end() :]
        line = text.partition("\n")[0]
        found, text = _next_piece(text, topology, expected or bool(lead["label"]))
        if not (forbidden or one_of_several or text.lstrip().startswith("but ")):
            yield from found
        forbidden = prose.forbids(line)


def _after_colon(answer: str, topology: Topology) -> list[Reading]:
    """Returns the quoted command that ends a sentence such as "I will type: `logs db`"."""
    quoted = _QUOTED_AFTER_COLON.search(answer)
    if not quoted or prose.forbids(answer[: quoted.start()]):
        return []
    return list(_readings(quoted[1], topology, expected=False))


def _next_piece(text: str, topology: Topology, expected: bool) -> tuple[list[Reading], str]:
    """Returns what the first line holds, with the lines that belong to it, and the text that is left."""
    line, _, rest = text.partition("\n")
    if named := _NAME_THEN_JSON.match(text):
        arguments, rest = _take_json(text[named.end() :])
        return [BROKEN_CALL if arguments is None else read_call(named["name"], arguments)], rest.removeprefix("\n```")
    if call := _PYTHON_CALL.match(text):
        keywords = _KEYWORD.findall(call["inside"])
        arguments = {name: value if value.isdigit() else value[1:-1] for name, value in keywords}
        return [read_call(call["name"], arguments)], text[call.end() :]
    if call := _XML_CALL.match(text):
        if _XML_PARAMETER.sub("", call["inside"]):
            return [BROKEN_CALL], ""
        return [read_call(call["name"], dict(_XML_PARAMETER.findall(call["inside"])))], text[call.end() :]
    if prose.is_command(line, topology, expected):
        return _take_command(line, rest, topology)
    if quoted := _QUOTED.match(text):
        expected = (expected or "`" in quoted["mark"]) and not quoted["before_sentence"]
        return list(_readings(quoted["inside"], topology, expected)), text[quoted.end() :]
    if _CALL_MARKUP.search(line) and not line.startswith(("<tool_call>", "<function>")):
        return [BROKEN_CALL], ""
    if prose.is_sql_condition(line):
        return [_BARE_SQL], ""
    if opening := _OPENING.search(line):
        found, rest = _take_block(text[opening.start() :], topology)
        if not prose.forbids(line[: opening.start()]):
            return found, rest
    return [], rest


def _take_command(line: str, rest: str, topology: Topology) -> tuple[list[Reading], str]:
    if not prose.is_sql_command(line):
        if prose.runs_on(line, rest, topology):
            return [NoAction("the command runs over several lines", "Only sql may; put any other on one line.")], ""
        return [prose.without_comment(line, topology)], rest
    text = f"{line}\n{rest}"
    head = re.match(r"(?i)sql(?: +\w+)?\s+(?=```)", text)
    if head and (fence := _FENCE.match(text, head.end())):
        return [f"{head[0].strip()} {fence['inside'].strip()}"], text[fence.end() :]
    lines, following = [line], rest.split("\n")
    while following and prose.continues_sql("\n".join(lines), _LEAD.sub("", following[0].strip(), count=1), topology):
        lines.append(following.pop(0))
    return ["\n".join(lines).strip()], "\n".join(following)


def _take_block(text: str, topology: Topology) -> tuple[list[Reading], str]:
    """Reads the fence, tag or JSON object that the text starts with."""
    if fence := _FENCE.match(text):
        inside = fence["inside"].strip()
        if (fence["language"] or "").lower() == "sql" and not prose.is_sql_command(inside):
            return [_BARE_SQL], ""
        return list(_readings(inside, topology, "\n" not in inside)), text[fence.end() :]
    if tag := _TAG.match(text):
        inside = tag["inside"].strip()
        found = [] if tag["name"] == "plan" else list(_readings(inside, topology, "\n" not in inside))
        return found, text[tag.end() :]
    if text.startswith("<tool_call>"):  # Some servers stop at its closing tag, and leave that out.
        return [], text.removeprefix("<tool_call>")
    if not re.match(r"""\{\s*["']""", text):
        return [], text.partition("\n")[2]
    value, rest = _take_json(text)
    if value is None:
        is_call = re.search(r"""["'](?:name|action_type|action|tool|function|command)["']""", text)
        return ([BROKEN_CALL], "") if is_call else ([], text.partition("\n")[2])
    in_a_sentence = re.match(r"[`,]? +[a-z]", rest)
    if in_a_sentence:
        return [], rest
    return list(_written_calls(value, topology)), rest


def _take_json(text: str) -> tuple[dict[str, Any] | None, str]:
    try:
        end = json.JSONDecoder().raw_decode(text)[1]
    except ValueError:
        return None, ""
    return parse_arguments(text[:end]), text[end:]


def _written_calls(value: object, topology: Topology) -> Iterator[Reading]:
    """Yields the calls in a JSON value. Any other JSON, such as a quoted log line, holds none."""
    if not isinstance(value, dict):
        return
    fields = {key: each for key, each in value.items() if key not in _REMARK_KEYS}
    name_key = next((key for key in _NAME_KEYS if key in fields), None)
    if "action_type" in fields:
        yield fields
    elif isinstance(fields.get("tool_calls"), list):
        for call in fields["tool_calls"]:
            yield from _written_calls(call, topology)
    elif name_key and isinstance(fields[name_key], dict):
        yield from _written_calls(fields[name_key], topology)
    elif fields.keys() in ({"command"}, {"action"}) and isinstance(line := next(iter(fields.values())), str):
        yield from _readings(line, topology, expected=True)
    elif len(fields) == 1 and fields.keys() <= set(ActionType) - {"report", "help"}:
        yield read_call(*fields.popitem())
    elif name_key:
        name = str(fields.pop(name_key))
        argument_key = next((key for key in _ARGUMENT_KEYS if key in fields), None)
        if argument_key or console.knows(name):
            arguments = parse_arguments(fields.pop(argument_key, None))
            yield BROKEN_CALL if arguments is None else read_call(name, fields | arguments)
