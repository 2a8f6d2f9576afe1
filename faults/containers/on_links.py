"""Faults on the link from one service to another. The callee's proxy carries them out."""

from typing import Literal
from uuid import uuid4

from pydantic import Field

from warroom.faults.containers.fault import Disruption, Injected
from warroom.harness.targets.compose.copy import Copy


class OnLink(Disruption):
    caller: str
    share: float = Field(1, gt=0, le=1)
    """This share of the requests meets the fault."""
    first: int | None = Field(None, ge=1)
    """The fault ends once it has met this many requests."""

    @property
    def requests(self) -> str:
        """Names the requests that meet the fault."""
        which = f"{self.share:.0%} of the requests" if self.share < 1 else "the requests"
        if self.first:
            which = f"the first {self.first} of {which}"
        return f"{which} from {self.caller} to {self.service}"

    async def inject(self, copy: Copy) -> Injected:
        name = uuid4().hex
        await copy.ask(self.service, add=self.model_dump() | {"id": name})

        async def evidence() -> str:
            hits = (await copy.ask(self.service))["hits"][name]
            return f"the proxy applied it {'once' if hits == 1 else f'{hits} times'}" if hits else ""

        async def lift() -> None:
            await copy.ask(self.service, lift=name)

        return Injected(evidence, lift)


class Refuse(OnLink):
    """Open connections are cut, and new ones are turned away. Its share and its first count connections."""

    fault: Literal["refuse"] = "refuse"

    def __str__(self) -> str:
        return f"{self.requests.replace('requests', 'connections', 1)} are refused"


class Blackhole(OnLink):
    """Nothing passes either way, and no connection is closed."""

    fault: Literal["blackhole"] = "blackhole"

    def __str__(self) -> str:
        return f"{self.requests} get no answer"


class Delay(OnLink):
    fault: Literal["delay"] = "delay"
    delay_ms: int = Field(300, ge=1, le=3_600_000)

    def __str__(self) -> str:
        return f"{self.requests} take {self.delay_ms} ms longer"


class Reset(OnLink):
    """The connection is reset before the callee has the request."""

    fault: Literal["reset"] = "reset"

    def __str__(self) -> str:
        return f"{self.requests} are met by a reset"


class LostReply(OnLink):
    """The callee does the work, and the connection is reset in place of its reply."""

    fault: Literal["lost_reply"] = "lost_reply"

    def __str__(self) -> str:
        return f"{self.requests} are carried out, but their replies are lost"


class HttpError(OnLink):
    """The proxy answers a request of HTTP/1 itself."""

    fault: Literal["http_error"] = "http_error"
    status: int = Field(503, ge=400, le=599)

    def __str__(self) -> str:
        return f"{self.requests} get the status {self.status}"
