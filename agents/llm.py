"""A language model behind any OpenAI-compatible server."""

import json
from dataclasses import dataclass
from typing import Any

from warroom.agents.agent import AgentContext
from warroom.agents.models import replies
from warroom.agents.models.apis import APIS, Message
from warroom.agents.models.settings import Settings
from warroom.env_api import as_text
from warroom.faults.application import Application
from warroom.faults.desk import Desk
from warroom.faults.shop import SHOP


@dataclass(frozen=True)
class Turn:
    """A reply and what answered it. They leave the context together, or a server refuses the orphaned half."""

    actions: str
    messages: list[Message]


def _size(messages: list[Message]) -> int:
    """Returns the length of the messages in characters, less any encrypted reasoning.

    That is far longer than its text, and would crowd out what the model saw.
    """
    return len(json.dumps(messages)) - sum(len(message.get("encrypted_content", "")) for message in messages)


def fitted_messages(system: str, page: str, turns: list[Turn], limit_chars: int) -> list[Message]:
    """Returns the instructions, the page, the newest turn, and as many turns before it as fit.

    Older turns shrink to their actions.
    """
    for dropped in range(max(1, len(turns))):
        earlier = "; ".join(turn.actions for turn in turns[:dropped])[-limit_chars // 10 :]
        opening = f"{page}\n\nYour earlier actions, whose results are left out: {earlier}" if dropped else page
        messages: list[Message] = [{"role": "system", "content": system}, {"role": "user", "content": opening}]
        messages += [message for turn in turns[dropped:] for message in turn.messages]
        if _size(messages) <= limit_chars:
            break
    return messages


def console_line(reply: str, finish_reason: str = "stop", application: Application = SHOP) -> str | dict[str, Any]:
    """Returns the action in a model's reply, to pass to ``step``.

    If the reply was cut off, or does not hold exactly one action, that step is refused and says why.
    """
    if replies.is_cut_off(finish_reason):
        return replies.as_action(replies.CUT_OFF)
    return replies.as_action(replies.read_text(reply, application.topology))


def _act(desk: Desk, reading: replies.Reading) -> str:
    """Takes one step, and returns what the model is told of it."""
    before = desk.observation
    shown = desk.send(replies.as_action(reading))
    if isinstance(reading, replies.NoAction):
        shown = shown.model_copy(update={"error": f"Nothing was done: {reading.why}. {reading.advice}"})
    return as_text.describe(shown, before)


def play(settings: Settings, with_tools: bool, context: AgentContext) -> None:
    desk, application = context.desk, context.application
    system = as_text.rules(application) if with_tools else as_text.console_rules(application)
    tools = as_text.tools(application) if with_tools else []
    page = as_text.describe(desk.observation)
    turns: list[Turn] = []
    with settings.client() as client:
        api = APIS[settings.api](client, settings, application.topology, tools, context.usage)
        while not desk.observation.grade:
            reply = api.ask(fitted_messages(system, page, turns, settings.llm_context_chars))
            context.transcript.append(reply.words.recorded(desk.observation.current_step))
            if replies.CUT_OFF in reply.readings:
                context.usage.cut_off_replies += 1
            results = [_act(desk, reading) for reading in reply.readings]
            if reply.call_ids:
                answers = [api.result(call_id, text) for call_id, text in zip(reply.call_ids, results, strict=True)]
            else:
                answers = [{"role": "user", "content": results[0]}]
            actions = "; ".join(str(replies.as_action(reading))[:200] for reading in reply.readings)
            turns.append(Turn(actions, [*reply.messages, *answers]))
