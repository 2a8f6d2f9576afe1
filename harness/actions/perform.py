"""Carries an action out."""

from warroom.harness.actions import incident, machine, operations, shell, stores, telemetry  # noqa: F401 (they register)
from warroom.harness.actions.model import Action
from warroom.harness.actions.scene import HANDLERS, Result, Scene
from warroom.harness.actions.table import SPECS
from warroom.harness.errors import Refused

MAX_OUTPUT_CHARS = 8000


async def perform(scene: Scene, action: Action) -> Result:
    """A wrong action comes back as a result with an error. Only the harness's own failures are raised."""
    stack, kind = scene.stack, SPECS[action.action_type].kind
    parameters = {name: value for name, value in action if value is not None and name != "action_type"}
    scene.acting, stack.responder_acts = action, True
    try:
        if kind == "change":
            scene.permit()
        result = await HANDLERS[action.action_type](scene, **parameters)
    except Refused as refusal:
        result = Result("", error=str(refusal))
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

    return Result(shown(result.output), result.changed, result.error and shown(result.error), result.ends)
