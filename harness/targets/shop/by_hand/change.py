"""Words a change by hand as an action."""

from warroom.harness.language.columns import shortened
from warroom.harness.language.declarations import MAX_TEXT_CHARS, ActionType
from warroom.harness.target import HandChange, Result
from warroom.harness.targets.shop.topology import Action


def by_hand(action_type: ActionType, result: Result, **parameters: object) -> HandChange:
    """Returns the change. It has been made already, so the limits on what a responder may send cannot refuse it."""
    fitted = {
        name: shortened(value.replace("\0", ""), MAX_TEXT_CHARS - 100) if isinstance(value, str) else value
        for name, value in parameters.items()
    }
    return HandChange(Action.parse({"action_type": action_type, **fitted}), result)
