"""Chat Completions and the Responses API: what to send, what a reply says, and what of it must go back."""

import json
import re
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import openai

from warroom.agents.agent import AgentError, Usage
from warroom.agents.models import replies
from warroom.agents.models.settings import Settings
from warroom.agents.models.words import Words, texts_in
from warroom.harness.records.topology import Topology

Message = dict[str, Any]

_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content")
_UNPARSED_CALL = re.compile(r"(?i)tool_use_failed|error parsing tool call|failed to parse tool call")
"""Groq, ollama and llama.cpp report in these words, as an HTTP error, that their model wrote a broken call."""
_REFUSED_REASONING = re.compile(
    r"(?i)encrypted content is not supported|reasoning\w*' is unsupported|extra_forbidden.{0,100}reasoning"
)
"""In these words OpenAI says that a model has no reasoning, and Groq, Cerebras and Mistral refuse to take it back."""


@dataclass(frozen=True)
class Reply:
    messages: list[Message]
    """These go back to the server as the reply, with a valid stand-in for whatever the server would refuse."""
    readings: list[replies.Reading]
    """There is one reading for each tool call, or else one for the text."""
    call_ids: list[str] = field(default_factory=list)
    words: Words = field(default_factory=Words)


def _unplayable(reading: replies.NoAction, **fields: object) -> Reply:
    """Returns a reply with no action. The model's own text is left out: it may be invalid, or fill the context."""
    return Reply([{"role": "assistant", "content": f"({reading.why})", **fields}], [reading])


def _valid_call(call: Message) -> Message:
    """Returns the name and arguments that go back. Servers parse them again, and refuse the request if they cannot."""
    name = re.sub(r"[^\w-]", "_", call.get("name") or "unnamed", flags=re.ASCII)[:64]
    return {"name": name, "arguments": json.dumps(replies.parse_arguments(call.get("arguments")) or {})}


def _read_call(call: Message) -> replies.Reading:
    return replies.read_call(call.get("name") or "", call.get("arguments"))


def _text(content: str | list[Message] | None) -> str:
    """Returns a message's text, without the parts that hold reasoning."""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] in ("text", "output_text"))
    return content or ""


def _error_text(error: Exception) -> str:
    """Returns all that the server said.

    The error's own text leaves out its code, and any message of an unusual shape.
    """
    if isinstance(error, openai.APIStatusError):
        return f"HTTP {error.status_code}: {error.body or error.response.text}"
    return f"{error} {error.__cause__ or ''}".strip()


def _without_nulls(fields: Message) -> Message:
    return {name: value for name, value in fields.items() if value is not None}


class Api(ABC):
    """One episode's requests to a model's server."""

    path: str
    reply_name: str
    _sends_reasoning = True

    def __init__(
        self, client: openai.OpenAI, settings: Settings, topology: Topology, tools: list[Message], usage: Usage
    ) -> None:
        self._client, self._settings, self._tools, self._usage = client, settings, tools, usage
        self._topology = topology

    @abstractmethod
    def _request(self, messages: list[Message]) -> Message: ...

    @abstractmethod
    def _read(self, body: Message) -> Reply: ...

    @abstractmethod
    def _words(self, body: Message) -> Words: ...

    @abstractmethod
    def result(self, call_id: str, text: str) -> Message:
        """Returns the message that answers a tool call."""

    def ask(self, messages: list[Message]) -> Reply:
        """Returns the model's reply, even a wrong or broken one. Raises AgentError if the server fails."""
        try:
            content = self._post(messages)
        except (openai.OpenAIError, ValueError) as error:
            said = _error_text(error)
            if _UNPARSED_CALL.search(said):
                return _unplayable(replies.BROKEN_CALL)
            raise self._failure("failed", said, self._advice(error)) from error
        # JSON can hold half of a surrogate pair, which could be neither sent back nor saved.
        text = json.dumps(json.loads(content), ensure_ascii=False).encode(errors="replace").decode()
        try:
            body = json.loads(text)
            return replace(self._read(body), words=self._words(body))
        except (LookupError, TypeError, AttributeError) as error:
            raise self._failure(f"sent no {self.reply_name}", text) from error

    def _post(self, messages: list[Message]) -> bytes:
        common = {"model": self._settings.model_name, "temperature": self._settings.llm_temperature}
        body = _without_nulls(common | self._request(messages) | self._settings.llm_extra_body)
        try:
            return self._client.post(self.path, body=body, cast_to=bytes)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if not (self._sends_reasoning and _REFUSED_REASONING.search(_error_text(error))):
                raise
        self._sends_reasoning = False  # Some servers demand what others refuse, and only their answer tells which.
        return self._post(messages)

    def _advice(self, error: Exception) -> str:
        said = _error_text(error)
        if isinstance(error, openai.AuthenticationError) and not self._settings.key:
            return " (no key was sent: Hugging Face gets HF_TOKEN over HTTPS, and any other server LLM_API_KEY)"
        if self._settings.api == "chat" and re.search(r"/responses|max_completion_tokens", said):
            return " (set LLM_API=responses)"
        if re.search(r"(?i)context[ _](?:length|size|window)", said):
            return " (lower LLM_CONTEXT_CHARS)"
        if self._tools and "tool" in said:
            return " (if it cannot call tools, use the agent llm-console)"
        return ""

    def _failure(self, what: str, said: str, advice: str = "") -> AgentError:
        if key := self._settings.key:
            said = said.replace(key.get_secret_value(), "[key]")
        return AgentError(f"the model at {self._settings.url.host} {what}: {said[:500]}{advice}")

    def _count(self, body: Message, prompt_field: str, completion_field: str) -> int:
        """Adds a reply's tokens to the episode's, and returns how many the model wrote."""
        usage = body.get("usage") or {}
        written: int = usage.get(completion_field) or 0
        self._usage.prompt_tokens += usage.get(prompt_field) or 0
        self._usage.completion_tokens += written
        self._usage.cached_tokens += (usage.get(f"{prompt_field}_details") or {}).get("cached_tokens") or 0
        self._usage.reasoning_tokens += (usage.get(f"{completion_field}_details") or {}).get("reasoning_tokens") or 0
        return written

    def _is_at_limit(self, written: int) -> bool:
        """Returns whether a reply used every token allowed. Some servers report such a reply as complete."""
        return written == self._settings.llm_max_tokens


class ChatCompletions(Api):
    path = "/chat/completions"
    reply_name = "chat completion"

    def _request(self, messages: list[Message]) -> Message:
        left_out = () if self._sends_reasoning else _REASONING_FIELDS
        return {
            "messages": [{name: each[name] for name in each if name not in left_out} for each in messages],
            "tools": [{"type": "function", "function": tool} for tool in self._tools] or None,
            "max_completion_tokens" if self._settings.at_openai else "max_tokens": self._settings.llm_max_tokens,
            "reasoning_effort": self._settings.llm_reasoning_effort,
        }

    def _read(self, body: Message) -> Reply:
        choice = body["choices"][0]
        message = choice["message"]
        written = self._count(body, "prompt_tokens", "completion_tokens")
        reasoning = _without_nulls({name: message.get(name) for name in _REASONING_FIELDS})
        if self._is_at_limit(written) or replies.is_cut_off(choice.get("finish_reason")):
            shortened = {name: text[:500] for name, text in reasoning.items() if isinstance(text, str)}
            return _unplayable(replies.CUT_OFF, **shortened)
        text, calls = _text(message.get("content")), message.get("tool_calls")
        said = {"role": "assistant", "content": text, **reasoning}
        if not calls:
            if not text.strip():
                return _unplayable(replies.EMPTY, **reasoning)
            return Reply([said], [replies.read_text(text, self._topology)])
        ids: list[str] = []
        for call in calls:  # Some servers give no id, or the same one twice. Mistral takes only nine characters.
            ids.append(call["id"] if call.get("id") and call["id"] not in ids else secrets.token_hex(5)[:9])
        said["tool_calls"] = [
            {"id": call_id, "type": "function", "function": _valid_call(call["function"])}
            | _without_nulls({"extra_content": call.get("extra_content")})  # Gemini's thought signature.
            for call_id, call in zip(ids, calls, strict=True)
        ]
        return Reply([said], [_read_call(call["function"]) for call in calls], ids)

    def _words(self, body: Message) -> Words:
        message = body["choices"][0]["message"]
        content = message.get("content")
        thoughts = [part for part in content if part["type"] == "thinking"] if isinstance(content, list) else []
        # A router may send the same reasoning in several fields.
        copies = map(texts_in, (*map(message.get, _REASONING_FIELDS), thoughts))
        calls = [call.get("function") or {} for call in message.get("tool_calls") or ()]
        return Words(_text(content), next(filter(None, copies), ""), calls)

    def result(self, call_id: str, text: str) -> Message:
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses(Api):
    """The Responses API.

    Nothing is stored at the server, so each request carries the reasoning of earlier turns, encrypted.
    """

    path = "/responses"
    reply_name = "response"

    def _request(self, messages: list[Message]) -> Message:
        effort = self._settings.llm_reasoning_effort
        return {
            "input": messages,
            # In strict mode, the model would have to fill in every optional parameter.
            "tools": [{"type": "function", **tool, "strict": False} for tool in self._tools] or None,
            "max_output_tokens": self._settings.llm_max_tokens,
            "reasoning": {"effort": effort} if effort else None,
            "store": False,
            "include": ["reasoning.encrypted_content"] if self._sends_reasoning else None,
        }

    def _read(self, body: Message) -> Reply:
        items = [_without_nulls(item) for item in body["output"]]
        written = self._count(body, "input_tokens", "output_tokens")
        if self._is_at_limit(written) or any(each.get("status") == "incomplete" for each in (body, *items)):
            return _unplayable(replies.CUT_OFF)
        while items and items[-1]["type"] == "reasoning":  # The server refuses reasoning that led to nothing.
            items.pop()
        if calls := [item for item in items if item["type"] == "function_call"]:
            said = [item | _valid_call(item) if item in calls else item for item in items]
            return Reply(said, [_read_call(call) for call in calls], [call["call_id"] for call in calls])
        messages = [item for item in items if item["type"] == "message"]
        answers = [message for message in messages if message.get("phase") != "commentary"] or messages
        text = "\n".join(_text(message["content"]) for message in answers)
        if not text.strip():
            return _unplayable(replies.EMPTY)
        return Reply(items, [replies.read_text(text, self._topology)])

    def _words(self, body: Message) -> Words:
        def items(kind: str) -> list[Message]:
            return [item for item in body["output"] if item["type"] == kind]

        return Words(texts_in(items("message")), texts_in(items("reasoning")), items("function_call"))

    def result(self, call_id: str, text: str) -> Message:
        return {"type": "function_call_output", "call_id": call_id, "output": text}


APIS: dict[str, type[Api]] = {"chat": ChatCompletions, "responses": Responses}
