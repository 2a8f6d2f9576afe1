"""A language model behind any OpenAI-compatible server."""

import json
import re
from dataclasses import dataclass
from typing import Any

import openai
from pydantic import Field, HttpUrl, SecretStr, ValidationError
from pydantic_core import from_json
from pydantic_settings import BaseSettings, SettingsConfigDict

from warroom.agents.agent import AgentError, Seat, Usage
from warroom.env_api import as_text
from warroom.harness.actions import console
from warroom.harness.errors import Refused

HUGGING_FACE = HttpUrl("https://router.huggingface.co/v1")
OPENAI = HttpUrl("https://api.openai.com/v1")
Message = dict[str, Any]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True, str_strip_whitespace=True, frozen=True)

    model_name: str
    api_base_url: HttpUrl | None = None
    hf_token: SecretStr | None = None
    openai_api_key: SecretStr | None = None
    llm_context_chars: int = Field(48_000, ge=2_000)
    llm_retries: int = Field(6, ge=0, le=20)
    llm_timeout_s: float = Field(300, gt=0)
    llm_temperature: float | None = Field(None, ge=0, le=2)
    llm_max_tokens: int | None = Field(None, ge=1)

    @classmethod
    def read(cls) -> "Settings":
        try:
            settings = cls()
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "is not set" if problem["type"] == "missing" else f"is wrong: {problem['msg']}"
            raise Refused(f"the llm agent's {str(problem['loc'][0]).upper()} {cause}") from None
        if not (settings.api_base_url or settings.hf_token or settings.openai_api_key):
            raise Refused("the llm agent needs API_BASE_URL, or a key in HF_TOKEN or OPENAI_API_KEY")
        return settings

    def client(self) -> openai.OpenAI:
        """Neither provider is ever sent the other's key."""
        url = self.api_base_url or (HUGGING_FACE if self.hf_token else OPENAI)
        own_keys = {HUGGING_FACE.host: self.hf_token, OPENAI.host: self.openai_api_key}
        key = own_keys.get(url.host, self.hf_token or self.openai_api_key)
        return openai.OpenAI(
            base_url=str(url),
            api_key=key.get_secret_value() if key else "none",  # A local server needs none, but the client does.
            max_retries=self.llm_retries,
            timeout=self.llm_timeout_s,
        )


@dataclass(frozen=True)
class Turn:
    """A reply and what answered it. They leave the context together, or a server refuses the orphaned half."""

    actions: str
    messages: list[Message]


def context(system: str, page: str, turns: list[Turn], limit_chars: int) -> list[Message]:
    """The instructions, the page, the newest turn, and as many before it as fit. Older ones shrink to their actions."""
    for dropped in range(max(1, len(turns))):
        earlier = "; ".join(turn.actions for turn in turns[:dropped])[-limit_chars // 10 :]
        opening = f"{page}\n\nYour earlier actions, whose results are left out: {earlier}" if dropped else page
        messages: list[Message] = [{"role": "system", "content": system}, {"role": "user", "content": opening}]
        messages += [message for turn in turns[dropped:] for message in turn.messages]
        if len(json.dumps(messages)) <= limit_chars:
            break
    return messages


def console_line(reply: str) -> str:
    """The last line that starts with a command; failing that the last line, which the console will refuse."""
    lines = [line.strip(" \t`$>") for line in re.sub(r"(?s)<think>.*?</think>|```\w*\n", "\n", reply).splitlines()]
    lines = [re.sub(r"(?i)^(?:action|command):[ `]*", "", line) for line in lines if line] or [""]
    for line in reversed(lines):
        try:
            console.parse(line)
        except Refused:
            continue
        return line
    return lines[-1]


def _tool_action(name: str, arguments: str) -> object:
    try:
        return {**from_json(arguments or "{}"), "action_type": name}  # Unlike json.loads, it bounds the nesting.
    except (ValueError, TypeError):
        return [name, arguments]  # No action, so it is refused and costs a step.


def _ask(client: openai.OpenAI, usage: Usage, **request: Any) -> Any:
    try:
        reply = client.chat.completions.create(**request)
    except (openai.OpenAIError, ValueError) as error:
        said = f"{error} {error.__cause__ or ''}".strip()
        said = said.replace(client.api_key, "[key]") if client.api_key != "none" else said
        advice = " (if it cannot call tools, use the agent llm-console)" * ("tool" in said and "tools" in request)
        raise AgentError(f"the model at {client.base_url.host} failed: {said[:500]}{advice}") from error
    if not getattr(reply, "choices", None) or reply.choices[0].message is None:
        raise AgentError(f"the model at {client.base_url.host} sent no chat completion: {str(reply)[:200]}")
    if reply.usage:
        usage.prompt_tokens += reply.usage.prompt_tokens or 0
        usage.completion_tokens += reply.usage.completion_tokens or 0
    return reply.choices[0].message


def play(settings: Settings, with_tools: bool, seat: Seat) -> None:
    desk, system = seat.desk, as_text.rules() if with_tools else as_text.console_rules()
    request: dict[str, Any] = {"model": settings.model_name}
    if settings.llm_temperature is not None:
        request["temperature"] = settings.llm_temperature
    if settings.llm_max_tokens:
        request["max_tokens"] = settings.llm_max_tokens
    if with_tools:
        request["tools"] = [{"type": "function", "function": tool} for tool in as_text.tools()]

    def act(action: object) -> str:
        before = desk.observation
        return as_text.describe(desk.send(action), before)

    page = as_text.describe(desk.observation)
    turns: list[Turn] = []
    with settings.client() as client:
        while not desk.observation.grade:
            messages = context(system, page, turns, settings.llm_context_chars)
            reply = _ask(client, seat.usage, messages=messages, **request)
            said: Message = {"role": "assistant", "content": reply.content or ""}
            if calls := reply.tool_calls:
                said["tool_calls"] = [call.model_dump(exclude_none=True) for call in calls]
                actions = [_tool_action(call.function.name, call.function.arguments) for call in calls]
                answers = [
                    {"role": "tool", "tool_call_id": call.id, "content": act(action)}
                    for call, action in zip(calls, actions, strict=True)
                ]
            else:
                actions = [console_line(said["content"])]
                answers = [{"role": "user", "content": act(actions[0])}]
            turns.append(Turn("; ".join(str(action)[:200] for action in actions), [said, *answers]))
