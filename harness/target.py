"""The seam between the harness and a system under test.

A target is one running copy of some system. The episode, the grade, the sessions and the page use only what is here.
"""

import contextlib
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Generic, Protocol, TypeVar

from warroom.harness.alerts import firing
from warroom.harness.errors import Refused
from warroom.harness.language.action import Action
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.history import Audit, History, Request, Tick
from warroom.harness.records.observation import Alert, Signals
from warroom.harness.records.topology import Topology
from warroom.observability.log_folder import LogFolder

TICK_S = 60
"""A tick moves the target's clock by this much."""
MEASUREMENTS_KEPT = 8

Outage = Callable[[], Awaitable[None]]
"""An operation awaits this while it has a service down, so that some of the tick's customers arrive just then."""


async def no_outage() -> None:
    """Stands for an outage during which no customer arrives."""


@dataclass(frozen=True)
class Result:
    """What came of an action."""

    output: str
    changed: bool = False
    error: str | None = None
    """This is set if the action was carried out and went wrong. A handler that does nothing raises Refused."""
    ends: bool = False
    data: Mapping[str, Any] = field(default_factory=dict)
    """The output was written from this, and the drill page draws it."""
    tried: bool = False
    free: bool = False
    puts_back: str = ""
    """This, ``tried`` and ``free`` mean what they mean in a history's ``Move``."""


@dataclass(frozen=True)
class HandChange:
    """Something that a person has done with tools of their own, as the action that it amounts to."""

    action: Action
    result: Result


AnyTarget = TypeVar("AnyTarget")


@dataclass(frozen=True)
class ActionContext(Generic[AnyTarget]):
    """What a target's handler is given for one action, before the action's own parameters."""

    target: AnyTarget
    action: Action
    outage: Outage
    begin_change: Callable[[], Awaitable[None]]
    """A handler of the kind "look or change" awaits this before it changes anything. It may raise Refused."""
    require_approval: Callable[[Action], None]
    """A handler calls this with a riskier action that its own amounts to. It may raise Refused."""


Handler = Callable[..., Awaitable[Result]]


def handlers_in(*modules: ModuleType) -> dict[ActionType, Handler]:
    """Collects the functions that are named after an action."""
    return {name: vars(module)[name] for module in modules for name in ActionType if name in vars(module)}


class InstanceState(Protocol):
    """What a responder may be shown of one instance of a service."""

    @property
    def name(self) -> str: ...

    @property
    def weight(self) -> int: ...

    @property
    def version(self) -> str: ...


@dataclass(frozen=True)
class Measurement:
    """The signals and alerts after one tick."""

    at_s: float
    """The tick ended so many seconds after the Unix epoch."""
    signals: Signals
    instance_signals: Signals
    alerts: list[Alert]


class OpenTick(Protocol):
    """A tick whose clock has moved, and whose customers have yet to come. It may be left unfinished."""

    @property
    def outage(self) -> Outage:
        """This lets some of the customers come now, while a service is down."""

    @property
    def finish(self) -> Callable[[], Awaitable[Tick]]:
        """This lets the other customers come, and measures the target."""


class Auditor:
    """Judges what was done to a target's records and safeguards. This one finds nothing, for a target with no audit."""

    async def injecting(self, cause: str) -> None:
        """Notes that whatever changes until the next call, or the page, is the work of this cause."""

    async def page(self) -> None:
        """Notes that whatever changes from now on is the work of the services or of the responder."""

    @contextlib.asynccontextmanager
    async def adding(self, cause: str) -> AsyncIterator[None]:
        """Counts what the body does to the target as if it had been so at the page."""
        yield

    async def before_change(self, action: Action) -> None:
        """Notes how the target stands just before an action changes anything."""

    async def after_change(self, action: Action, result: Result) -> Result:
        """Returns the result of a change, saying whether it was free or put a fault's damage back."""
        return result

    async def after_hand_changes(self, changes: Sequence[HandChange]) -> list[HandChange]:
        """Returns changes that were made unannounced, each judged as ``after_change`` would have judged it."""
        return list(changes)

    async def before_hold(self, history: History) -> None:
        """Notes how the records stand before a whole hold, to tell old damage from harm that goes on."""

    async def conclude(self, history: History) -> Audit:
        """Audits the target after the hold. Nothing may follow this but the target's end."""
        return Audit()


class Target(ABC):
    topology: Topology
    handlers: Mapping[ActionType, Handler]
    """These carry out the topology's actions, other than those that work alike on every target."""
    last_tick: Tick
    extra_time_s: float = 0
    """A step, and the hold, may take this much longer than on a target that restarts in a second."""

    def __init__(self) -> None:
        self.logs = LogFolder()
        self.measurements: deque[Measurement] = deque(maxlen=MEASUREMENTS_KEPT)
        self.false_pages: set[str] = set()
        """These alerts fire for a reason that needs no repair. A responder sees them, and the grade does not."""

    @property
    @abstractmethod
    def now_s(self) -> int:
        """Returns the time on the target's own clock."""

    @abstractmethod
    def instances(self, service: str) -> Sequence[InstanceState]: ...

    @abstractmethod
    def open_tick(self) -> OpenTick:
        """Moves the clock by TICK_S. The tick's ``finish`` must end by calling ``measured``."""

    @abstractmethod
    async def restart(self) -> None:
        """Restarts whatever could lose a repair by starting again. The hold calls this."""

    @abstractmethod
    async def close(self) -> None:
        """Leaves nothing of the target."""

    async def tick(self) -> Tick:
        return await self.open_tick().finish()

    def measured(self, requests: list[Request], signals: Signals, instance_signals: Signals) -> Tick:
        """Applies the alert rules to a tick's signals, keeps the measurement, and returns the tick."""
        alerts = firing(self.topology.alert_rules, signals)
        self.measurements.append(Measurement(time.time(), signals, instance_signals, alerts))
        resources = {
            f"{service}.{name}": figures[name]
            for service, figures in signals.items()
            for name in self.topology.allowed_rise
            if name in figures
        }
        self.last_tick = Tick.model_construct(
            requests=requests,
            paging=[
                alert.alert_id
                for alert in alerts
                if alert.severity == "page" and alert.alert_id not in self.false_pages
            ],
            resources=resources,
        )
        return self.last_tick

    @property
    def latest(self) -> Measurement:
        return self.measurements[-1]

    def version(self, service: str) -> str:
        """Returns the version of the release that was last deployed, if the service has releases."""
        return ""

    def choices(self, parameter: str, service: str | None, *, with_looks: bool) -> list[str]:
        """Returns values to complete a parameter with. Only ``with_looks`` may they tell what takes a look to learn."""
        return []

    async def backend_pids(self) -> dict[str, int]:
        """Returns the database's pids, which no seed fixes, each under a name that a replay gives the same backend."""
        return {}

    def as_seen(self, text: str) -> str:
        """Returns text from the target, without any path or address that belongs to the host."""
        return text

    def announce(self, subject: str, text: str) -> None:  # noqa: B027
        """Notes a change that the harness has made, wherever a responder would look for one."""

    async def changes_by_hand(self, *, wait: bool) -> list[HandChange]:
        """Returns what people have done since the last call. With ``wait``, it lets what is under way complete."""
        return []

    async def prepare_hold(self) -> None:  # noqa: B027
        """Makes every scheduled job due in the next tick, and lets no outside client disturb the ticks to come."""

    def start_audit(self) -> Auditor:
        return Auditor()

    async def scrape(self, instance: str, max_bytes: int) -> bytes:
        """Returns a deployable instance's metrics for Prometheus. Raises Refused if it gives none."""
        raise Refused(f"{instance} serves no metrics")

    def is_outdated(self, measurement: Measurement) -> bool:
        """Says whether a person has done something to the target's containers since that was measured."""
        return False

    def is_intact(self) -> bool:
        """Says whether a target that has waited unused still has all its programs."""
        return True

    async def host_trouble(self) -> str | None:
        """Says what the host has done to the target, if there is evidence of anything."""
        return None
