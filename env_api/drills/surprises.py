"""The faults that a facilitator adds to a running drill, and the pages that they send."""

import secrets
from dataclasses import dataclass, field
from random import Random
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from warroom.env_api.drills.wording import when
from warroom.env_api.session import Session
from warroom.faults.fault import Fault
from warroom.harness.episode.observe import page
from warroom.harness.errors import Refused

TICKS_TO_PAGE = 3
"""A fault that another one hides has raised no alert by then, so the alerts that fire already are sent again."""


class Order(BaseModel):
    """What a facilitator asks for."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(max_length=200, description="NAME or NAME@SERVICE")
    at: int | None = Field(None, ge=1, description="The tick at which it strikes. Default: now")
    pages: bool = False


@dataclass
class Surprise:
    fault: Fault
    at: int
    pages: bool
    by: str
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    problem: str = ""
    """This says why it could not be added, if it could not."""


@dataclass
class _Unpaged:
    """A fault that has struck, and has yet to show on the pager."""

    firing_before: set[str]
    ticket: str
    repeat_at: int | None


class Surprises:
    def __init__(self, session: Session) -> None:
        assert session.drawn
        self._session, self._episode, self._present = session, session.episode, session.drawn.faults
        self._waiting: list[Surprise] = []
        self._failed: list[Surprise] = []
        self._unpaged: list[_Unpaged] = []

    @property
    def _now(self) -> int:
        return len(self._episode.history.ticks)

    def plan(self, order: Order, by: str) -> Surprise:
        """Picks the fault that an order means. Raises Refused for one that does not fit, so that none fails later."""
        rules = self._episode.history.rules
        if order.at is not None and not self._now < order.at < rules.max_ticks:
            first, last = when(self._now + 1, rules.live), when(rules.max_ticks - 1, rules.live)
            raise Refused(f"a fault can be scheduled from {first} to {last}")
        others = [*self._present, *(each.fault for each in self._waiting)]
        fault, _ = self._session.application.addition(
            order.name, others, Random(f"{self._episode.history.options.seed}")
        )
        return Surprise(fault, order.at or self._now, order.pages, by)

    def schedule(self, surprise: Surprise) -> None:
        self._waiting = sorted([*self._waiting, surprise], key=lambda each: each.at)

    def cancel(self, surprise_id: str) -> None:
        if all(each.id != surprise_id for each in self._waiting):
            raise Refused("that fault is not waiting: it has struck, or was cancelled")
        self._waiting = [each for each in self._waiting if each.id != surprise_id]

    def take_due(self) -> Surprise | None:
        return self._waiting.pop(0) if self._waiting and self._waiting[0].at <= self._now else None

    async def strike(self, surprise: Surprise) -> None:
        """Adds the fault. Raises Refused, and keeps the reason for the facilitator, if that fails."""
        firing = {alert.alert_id for alert in self._episode.target.latest.alerts}
        try:
            fault = await self._session.add_fault(f"{surprise.fault.name}@{surprise.fault.target}")
        except Refused as refusal:
            surprise.problem = str(refusal)
            self._failed.append(surprise)
            raise
        if surprise.pages:
            self._unpaged.append(_Unpaged(firing, fault.ticket, self._now + TICKS_TO_PAGE))

    def next_page(self) -> str:
        """Returns the page that is due now, if one is, and adds it to the briefing. Only real alerts are in it."""
        paging = [alert for alert in self._episode.target.latest.alerts if alert.severity == "page"]
        for unpaged in self._unpaged:
            alerts = [alert for alert in paging if alert.alert_id not in unpaged.firing_before]
            if alerts or unpaged.ticket:
                self._unpaged.remove(unpaged)
            elif paging and unpaged.repeat_at is not None and self._now >= unpaged.repeat_at:
                alerts, unpaged.repeat_at = paging, None
            else:
                continue
            if alerts:  # The episode has added any ticket itself.
                self._episode.add_to_page(page(alerts, ""))
            return page(alerts, unpaged.ticket)
        return ""

    def view(self) -> list[dict[str, Any]]:
        """Lists the faults that are still to come, and those that failed. It is for the facilitator alone."""
        return [
            {"id": each.id, "name": each.fault.name, "target": each.fault.target}
            | {"at": each.at, "pages": each.pages, "problem": each.problem}
            for each in (*self._failed, *self._waiting)
        ]
