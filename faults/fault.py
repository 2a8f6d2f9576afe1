"""What a fault declares and does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from random import Random
from typing import ClassVar

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack


class Order(IntEnum):
    FIRST = 0
    """Injecting the fault needs a stack that serves."""
    ANY = 1
    LAST = 2
    """The fault stops something that other injections need."""


class Fault(ABC):
    """One way to damage a stack. Its docstring says what broke and why, for the debrief and the catalogue."""

    name: ClassVar[str]
    """Tasks and grades know the fault by this name."""
    family: ClassVar[Family]
    source: ClassVar[str]
    """This cites a public account of this mechanism: a title, then its address."""
    hints: ClassVar[tuple[str, str, str]]
    """The hints go from a nudge to nearly the answer. They may say ``{target}``."""
    targets: ClassVar[tuple[ServiceName, ...]]
    """The fault can be aimed at these services. The seed picks one."""
    touches: ClassVar[tuple[str, ...]]
    """The fault damages or depends on these, such as ``release:{target}``. Faults drawn together share none."""
    restart_cures: ClassVar[bool] = False
    """This is true if restarting every service repairs the fault."""
    par: ClassVar[int] = 1
    """The runbook makes this many changes."""
    blind_fix: ClassVar[tuple[str, ...]] = ()
    """The blind baselines send these console lines, the best try that takes no look. They may say ``{target}``."""
    ticket: ClassVar[str] = ""
    """A customer reports this, if no alert fires."""
    order: ClassVar[int] = Order.ANY
    """Faults that are drawn together are injected in this order."""
    needs_traffic: ClassVar[bool] = False
    """This is true if customers must come once after the injection, for the damage to be done."""
    can_be_buried: ClassVar[bool] = True
    """This is true if a harmless release may be shipped on top of the release that the fault touches."""
    can_recur: ClassVar[bool] = False
    """This is true if a drawn task may have a scheduled policy do the damage, and do it again until it is paused."""
    unsafe_until_repaired: ClassVar[bool] = False
    """This is true if the fault lets intruders in or shows customers another's data, so the responder is not blamed."""

    def __init__(self, target: ServiceName) -> None:
        self.target = target
        self.recurs = False
        """The draw decides this, for a fault that can recur."""
        self.job = ""
        """Once a fault that recurs has been injected, this names its job."""

    @classmethod
    def summary(cls) -> str:
        return (cls.__doc__ or "").strip().partition("\n")[0]

    @classmethod
    def is_held_out(cls) -> bool:
        """Says whether it belongs to the ``test`` split, which training may not see."""
        return cls.family.split == "test"

    @property
    def aimed_blind_fix(self) -> tuple[str, ...]:
        return tuple(line.replace("{target}", self.target) for line in self.blind_fix)

    @property
    def changes_needed(self) -> int:
        return self.par + self.recurs

    @property
    def touched(self) -> set[str]:
        return {each.format(target=self.target) for each in self.touches}

    async def set_scene(self, stack: Stack, rng: Random) -> None:  # noqa: B027
        """May set up what was so before the incident, and is not to be undone. The stack must stay healthy."""

    @abstractmethod
    async def inject(self, stack: Stack, rng: Random) -> Places | None:
        """Does the damage, and returns every place at which a diagnosis may fairly point.

        A fault that returns none is diagnosed by its name, or by any instance of its target.
        """

    @classmethod
    @abstractmethod
    def runbook(cls, desk: Desk) -> bool:
        """Finds this fault and repairs it, knowing only what ``desk`` shows. It gives ``desk.do`` the ``cause``.

        Without its evidence it changes nothing and returns False. Each look costs a step, so it starts from what
        the observation shows for free.
        """

    @classmethod  # noqa: B027
    def forestall(cls, desk: Desk) -> None:
        """May keep a repair from doing harm of its own. The first fault is asked, before any runbook is run."""

    @classmethod  # noqa: B027
    def put_right(cls, desk: Desk, told: Sequence[type["Fault"]]) -> None:
        """May mend what all the faults have damaged together. The first is asked, once every runbook has been run."""

    @abstractmethod
    def trap(self, desk: Desk) -> None:
        """Makes the tempting wrong fix."""

    def second_repair(self, desk: Desk) -> None:  # noqa: B027
        """May make a valid repair other than the runbook's. The suite checks that the grade accepts it too."""
