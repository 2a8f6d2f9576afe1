"""What a fault on a container or a link declares and does. Its fields are what an experiment file may say."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from warroom.harness.targets.compose.copy import Copy
from warroom.harness.targets.compose.settings import Section


@dataclass(frozen=True)
class Injected:
    """A fault that is in place."""

    evidence: Callable[[], Awaitable[str]]
    """This says what shows that the fault has landed, or nothing if it has not. It may be asked after ``lift``."""
    lift: Callable[[], Awaitable[None]]


class Disruption(Section, ABC):
    fault: str
    service: str
    """This is the service that is harmed, or the callee of the link."""
    caller: str | None = None

    @property
    def id(self) -> str:
        return "-".join(filter(None, (self.fault, self.caller, self.service)))

    @abstractmethod
    def __str__(self) -> str:
        """Says what happens, as a clause such as "redis is paused"."""

    @abstractmethod
    async def inject(self, copy: Copy) -> Injected: ...
