"""Carries an action out, by its handler."""

import logging
from dataclasses import replace

from warroom.harness.episode.handlers import incident, telemetry
from warroom.harness.episode.responder import Responder
from warroom.harness.errors import Refused, StateRefused
from warroom.harness.language.action import Action
from warroom.harness.language.declarations import ActionType
from warroom.harness.target import ActionContext, Auditor, Outage, Result, Target, handlers_in

MAX_OUTPUT_CHARS = 8000
MAX_DIFF_CHARS = 24_000
"""Every release's diff fits, so that no hunk is hidden."""
COMMON_HANDLERS = handlers_in(incident, telemetry)

logger = logging.getLogger(__name__)


async def perform(responder: Responder, auditor: Auditor, action: Action, outage: Outage) -> Result:
    """Returns whatever goes wrong as a result with an error, so that no action is a way out of a score."""
    target, oversight, kind = responder.target, responder.oversight, action.action_type.spec.kind
    began_change = False

    def require_approval(change: Action) -> None:
        if oversight:
            oversight.permit(change)

    async def begin_change() -> None:
        nonlocal began_change
        require_approval(action)
        await auditor.before_change(action)
        began_change = True

    try:
        if kind == "change":
            await begin_change()
        if action.action_type in COMMON_HANDLERS:
            result = await COMMON_HANDLERS[action.action_type](responder, **action.parameters())
        else:
            context = ActionContext(target, action, outage, begin_change, require_approval)
            result = await target.handlers[action.action_type](context, **action.parameters())
    except Refused as refusal:
        result = Result("", error=str(refusal), tried=isinstance(refusal, StateRefused) and kind != "look")
    except Exception as error:
        logger.warning("The action %s failed", action.action_type, exc_info=True)
        result = Result("", changed=began_change, error=f"that failed: {str(error) or type(error).__name__}")
    if oversight and kind.startswith("look") and not (result.changed or result.error):
        oversight.note_look(action)
    if action.action_type is ActionType.HELP:  # It holds nothing from the target, and grows with the catalogue.
        return result
    is_diff = action.action_type is ActionType.LIST_CHANGES and action.version
    output = _shown(target, result.output, MAX_DIFF_CHARS if is_diff else MAX_OUTPUT_CHARS)
    return replace(result, output=output, error=result.error and _shown(target, result.error, MAX_OUTPUT_CHARS))


def _shown(target: Target, text: str, most_chars: int) -> str:
    text = target.as_seen(text[: 4 * most_chars])
    return text if len(text) <= most_chars else f"{text[:most_chars]}\n[cut at {most_chars} characters]"
