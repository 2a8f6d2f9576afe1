"""Carries an action out."""

import logging
from dataclasses import replace

# Importing these registers their handlers.
from warroom.harness.actions import cache, incident, machine, operations, shell, sql, telemetry  # noqa: F401
from warroom.harness.actions.model import Action
from warroom.harness.actions.scene import HANDLERS, Result, Scene
from warroom.harness.actions.table import SPECS
from warroom.harness.errors import Refused, StateRefused

MAX_OUTPUT_CHARS = 8000

logger = logging.getLogger(__name__)


async def perform(scene: Scene, action: Action) -> Result:
    """Whatever goes wrong comes back as a result with an error, so that no action is a way out of a score."""
    stack, kind = scene.stack, SPECS[action.action_type].kind
    parameters = {name: value for name, value in action if value is not None and name != "action_type"}
    scene.acting, scene.changing, stack.responder_acts = action, False, True
    try:
        if kind == "change":
            await scene.begin_change()
        result = await HANDLERS[action.action_type](scene, **parameters)
    except Refused as refusal:
        result = Result("", error=str(refusal), tried=isinstance(refusal, StateRefused) and kind != "look")
    except Exception as error:
        logger.warning("The action %s failed", action.action_type, exc_info=True)
        result = Result("", changed=scene.changing, error=f"that failed: {str(error) or type(error).__name__}")
    finally:
        stack.responder_acts = False
    if result.changed:
        stack.database.stream_may_resume = True
    elif scene.oversight and kind.startswith("look") and not result.error:
        scene.oversight.note_look(action)

    def shown(text: str) -> str:
        text = stack.files.as_seen(text[: 4 * MAX_OUTPUT_CHARS])
        return (
            text
            if len(text) <= MAX_OUTPUT_CHARS
            else f"{text[:MAX_OUTPUT_CHARS]}\n[cut at {MAX_OUTPUT_CHARS} characters]"
        )

    return replace(result, output=shown(result.output), error=result.error and shown(result.error))
