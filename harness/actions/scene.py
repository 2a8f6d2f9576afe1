"""What actions work on, and what they hand back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from warroom.harness.actions.model import Action
from warroom.harness.actions.table import ActionType
from warroom.harness.drift import Drift
from warroom.harness.oversight import Oversight
from warroom.harness.stack import Stack
from warroom.harness.ticker import Ticker
from warroom.observability.logs import Document


@dataclass(frozen=True)
class Result:
    output: str
    changed: bool = False
    error: str | None = None
    """Set when the action was carried out and went wrong. One that is not carried out raises Refused."""
    ends: bool = False
    tried: bool = False
    free: bool = False
    puts_back: str = ""
    """These last three are as in a history's step."""


async def _unwatched(action: Action) -> None:
    pass


@dataclass
class Scene:
    ticker: Ticker
    public_causes: Sequence[str]
    filed: list[str]
    oversight: Oversight | None = None
    drift: Drift = field(default_factory=Drift)
    incident_salt: int = 0
    first_incident: str | None = None
    seen_logs: dict[str, list[Document]] = field(default_factory=dict)
    """By service, the lines that its last query showed."""
    acting: Action | None = None
    changing: bool = False
    """Whether the action in hand has begun to change the stack."""
    before_change: Callable[[Action], Awaitable[None]] = _unwatched

    @property
    def stack(self) -> Stack:
        return self.ticker.stack

    def permit(self, amounts_to: Action | None = None) -> None:
        """Raises Refused if the action in hand, or what it amounts to, lacks an approval."""
        if self.oversight and (change := amounts_to or self.acting):
            self.oversight.permit(change)

    async def begin_change(self) -> None:
        """Asks for the permit, and lets the stack be read as it was before the change."""
        assert self.acting
        self.permit()
        await self.before_change(self.acting)
        self.changing = True


Handler = Callable[..., Awaitable[Result]]
HANDLERS: dict[ActionType, Handler] = {}


def action(handler: Handler) -> Handler:
    """Registers the function for the action of its name. It gets the scene, and the parameters by name."""
    HANDLERS[ActionType(handler.__name__)] = handler
    return handler
