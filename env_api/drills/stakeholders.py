"""The people outside the war room, who ask for status updates by rule.

They know only what anyone could see: failed requests, paging alerts and tickets. A wrong answer that nobody has
reported is the grader's secret.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from warroom.env_api.drills.timing import update_ticks
from warroom.env_api.drills.wording import affected, alert_meaning, counted, listed, span
from warroom.harness.records.history import History, Tick
from warroom.harness.records.topology import Topology

ESCALATION = ("Customer support", "The head of engineering", "The chief executive")
"""Each request that goes unanswered is followed by one from the next of these. The last asks only once."""
WORSE_BY_SHARE = 0.25


@dataclass(frozen=True)
class Patience:
    """How long stakeholders wait, in ticks."""

    for_first_update: int
    between_updates: int
    to_notice: int
    """A turn for the better or the worse is noticed once it has lasted this long."""


LIVE, STEP_BY_STEP = Patience(60, 180, 10), Patience(4, 8, 2)


@dataclass(frozen=True)
class Request:
    who: str
    text: str


class Stakeholders:
    def __init__(self, history: History, topology: Topology, paging: Sequence[str]) -> None:
        """Starts from the page. ``paging`` is what the pager shows, which unlike a tick includes false alarms."""
        self._history, self._topology = history, topology
        self._patience = LIVE if history.rules.live else STEP_BY_STEP
        self._updates = 0
        self._unanswered = 0
        self._last_word_at = 0
        """This is the tick of the last update, or of the last request if that came later."""
        self._believed_share = history.before[-1].error_share
        self._believed_bad = bool(paging or self._believed_share)
        """Stakeholders believe that things stand as they did at the last word."""
        self._last_bad_at = 0
        self.waiting: Request | None = None
        """This is the newest request that no update has followed."""

    def next_request(self, paging: Sequence[str]) -> Request | None:
        """Returns the request that is due now, if one is. Call it after each tick and each step."""
        ticks, patience = self._history.ticks, self._patience
        updates = update_ticks(self._history.steps)
        recent = ticks[-patience.to_notice :] or self._history.before[-1:]
        if paging or recent[-1].error_share:
            self._last_bad_at = len(ticks)
        if len(updates) > self._updates:
            self._updates, self._unanswered, self.waiting = len(updates), 0, None
            self._note_word(recent[-1:])
        waited = len(ticks) - self._last_word_at
        if self._history.rules.checkpoints or waited < patience.to_notice:
            return None
        limit = patience.between_updates if updates or self._unanswered else patience.for_first_update
        if turn := self._turn(recent):
            request = Request(ESCALATION[0], turn)
        elif waited >= limit and self._unanswered < len(ESCALATION):
            request = Request(ESCALATION[self._unanswered], f"{self._impact(recent, paging)} {self._question(updates)}")
            self._unanswered += 1
        else:
            return None
        self._note_word(recent)
        self.waiting = request
        return request

    def _note_word(self, recent: Sequence[Tick]) -> None:
        self._last_word_at = len(self._history.ticks)
        self._believed_share = fmean(tick.error_share for tick in recent)
        self._believed_bad = self._last_bad_at == self._last_word_at

    def _turn(self, recent: Sequence[Tick]) -> str:
        """Returns a question if things have got much worse, or look over, since the last word."""
        if min(tick.error_share for tick in recent) >= self._believed_share + WORSE_BY_SHARE:
            share, failing = fmean(tick.error_share for tick in recent), affected(recent, ["failed"], self._topology)
            rise = f"{share:.0%} of requests fail, up from {self._believed_share:.0%}"
            return f"It is getting worse: {rise}. Just now {failing} failed. What has changed?"
        if self._believed_bad and len(self._history.ticks) - self._last_bad_at >= self._patience.to_notice:
            parts = ("Nothing fails or pages now.", self._failed_so_far(), "Can we tell customers that it is over?")
            return " ".join(filter(None, parts))
        return ""

    def _failed_so_far(self) -> str:
        ticks = self._history.ticks
        if not (failed := affected(ticks, ["failed"], self._topology)):
            return ""
        customers = {request.customer for tick in ticks for request in tick.requests if request.outcome == "failed"}
        whose = f", for {counted(len(customers), 'customer')}" if len(customers) > 1 else ""
        return f"Since the page, {failed} have failed{whose}."

    def _impact(self, recent: Sequence[Tick], paging: Sequence[str]) -> str:
        history = self._history
        parts = [self._failed_so_far()]
        if not any(tick.error_share for tick in recent):
            parts.append("None fails just now." if parts[0] else "No request has failed.")
            if paging:
                parts.append(f"We still see {listed(alert_meaning(each, self._topology) for each in paging[:2])}.")
        if tickets := re.findall(r"TICKET: (.*)", "\n".join((history.page, *history.page_additions))):
            parts.append(f"A ticket says: “{tickets[-1]}”")
        return " ".join(filter(None, parts))

    def _question(self, updates: Sequence[int]) -> str:
        silence = span(len(self._history.ticks) - (updates[-1] if updates else 0), self._history.rules.live)
        return (
            "What has changed since your last update?" if updates else "What can we tell customers?",
            f"There has been no update for {silence}. What do you know, and what are you doing about it?",
            f"Nobody has answered for {silence}. Who is in charge, and when will this be over?",
        )[self._unanswered]
