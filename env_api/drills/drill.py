"""One drill, for the page and the terminal: an episode with people at the desk, its clock, hints and record."""

import asyncio
import contextlib
import logging
import time
from dataclasses import dataclass
from typing import Any, Literal
from uuid import uuid4

from warroom.env_api.drills.panels import Look, Panel, free_look, panel_of
from warroom.env_api.drills.record import BY_API, BY_HAND, Cause, Ending, Moment, MomentKind, PanelLook, Record, Role
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.stakeholders import Stakeholders
from warroom.env_api.drills.surprises import Order, Surprise, Surprises
from warroom.env_api.drills.team import Team
from warroom.env_api.drills.timing import timing
from warroom.env_api.session import Session
from warroom.faults.application import Application
from warroom.faults.fault import Fault
from warroom.harness.errors import Refused, WrongMoment
from warroom.harness.language.console import line_of
from warroom.harness.language.declarations import ActionType
from warroom.harness.records.observation import Signals, on_pager

TICK_S = 1
SAVE_EVERY_TICKS = 30
"""A drill is also saved whenever someone acts."""
MAX_PANEL_LOOKS = MAX_MOMENTS = 2000
Phase = Literal["lobby", "running", "paused"]
FALSE_ALARM_HINTS = (
    "Start from what customers get. Does any of their requests fail?",
    "A warning or a ticket is a claim. Look for the harm that it would cause if it were true.",
    "Nothing is broken. Change nothing, and declare the stack healthy with no cause.",
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Entry:
    """A line of the feed that all responders share."""

    tick: int
    who: str
    kind: Literal["look", "change", "status"] | MomentKind
    line: str
    output: str
    error: str | None = None
    panel: Panel | None = None


def ends_drill(given: object, application: Application) -> bool:
    with contextlib.suppress(Refused):
        action_type = application.action_model.parse(given).action_type
        return action_type in (ActionType.DECLARE_HEALTHY, ActionType.DECLARE_UNFIXABLE)
    return False


def danger(given: object, application: Application) -> str | None:
    """Returns why a person should be asked before the action is taken, or None if there is no need."""
    try:
        action = application.action_model.parse(given)
    except Refused:
        return None
    if action.action_type is ActionType.DECLARE_UNFIXABLE:
        return "giving up"
    return action.risk.danger if action.risk else None


class Drill:
    """Takes a session with a running episode. Closing the session is left to whoever owns it."""

    def __init__(
        self, session: Session, records: Records, *, own_clock: bool = True, lobby: bool = False, assigned: bool = False
    ) -> None:
        """Starts the drill's record. ``own_clock`` is false for an incident that the standing stack already ticks."""
        assert session.drawn
        self._own_clock = own_clock
        self._records = records
        self._saved_at: tuple[int, ...] | None = None
        self._ended = False
        self._assigned = assigned
        self.phase: Phase = "lobby" if lobby else "running"
        self.id = uuid4().hex
        self.session = session
        self.episode = session.episode
        self.history = self.episode.history
        self.faults = session.drawn.faults
        self.team = Team()
        self.surprises = Surprises(session)
        self.stakeholders = Stakeholders(self.history, self.episode.target.topology, self._paging)
        self.feed: list[Entry] = []
        self.samples: list[list[float | None]] = []
        """Each sample is a tick's number, followed by its figures in the order of the topology's charts."""
        self._responders: dict[int, str] = {}
        self._moments: list[Moment] = []
        self._panel_looks: list[PanelLook] = []
        self._noted_looks: set[tuple[str, ...]] = set()
        earlier = [each.signals for each in self.episode.target.measurements]
        if not self.episode.live:  # An agent pays a step for the ticks before the page.
            earlier = earlier[-1:]
        for tick, signals in enumerate(earlier, len(self.history.ticks) + 1 - len(earlier)):
            self._chart(tick, signals)

    @property
    def taken_over(self) -> bool:
        """Returns whether someone else has reset or closed the session, as they may on the standing stack."""
        try:
            return self.session.episode is not self.episode
        except WrongMoment:
            return True

    @property
    def over(self) -> bool:
        return self.episode.done or self.taken_over

    @property
    def _paging(self) -> list[str]:
        return [alert.alert_id for alert in self.episode.target.latest.alerts if alert.severity == "page"]

    @property
    def hints(self) -> list[str]:
        """Returns all three hints, taken or not. A task that is a list of checkpoints has none."""
        if not self.faults:
            return [] if self.history.rules.checkpoints else list(FALSE_ALARM_HINTS)
        return ["\n".join(stage) for stage in zip(*map(self._hints_of, self.faults), strict=True)]

    def _hints_of(self, fault: Fault) -> list[str]:
        """Returns a fault's hints. The last also says what kind of place to blame."""
        hints = Cause.of(fault, self.history.rules).hints
        if fault.job:
            hints[-1] += f" First pause the job {fault.job}, which would do the damage again."
        if places := self.history.rules.places.get(fault.name):
            kind = self.episode.target.topology.kinds_of_place[places[0].partition(":")[0]]
            hints[-1] += f" File the cause as {kind.form}."
        return hints

    def free_signals(self, signals: Signals) -> Signals:
        """Returns the signals that are shown unasked: all in a live drill, and otherwise those that an agent gets."""
        return signals if self.episode.live else {service: on_pager(each) for service, each in signals.items()}

    def begin(self) -> None:
        """Leaves the lobby, and starts the clock."""
        if self.phase != "lobby":
            raise WrongMoment("the drill has begun already")
        if not self.team.anyone_present:
            raise WrongMoment("no responder is here yet; send them the link")
        self.phase = "running"

    def pause(self, paused: bool, who: str) -> None:
        """Stops the clock and every action and look, or lets them go on."""
        if self.phase == "lobby" or self.over:
            raise WrongMoment("only a running drill can be paused")
        if self.episode.live and not self._own_clock:
            raise WrongMoment("this incident runs by the standing stack's clock, which cannot be paused")
        if paused != (self.phase == "paused"):
            self.phase = "paused" if paused else "running"
            self._announce("pause", who, "Paused" if paused else "Resumed", "")

    def give_role(self, name: str, role: Role, who: str, *, facilitator: bool) -> None:
        self.team.assign(name, role, None if facilitator else who)
        if self.phase != "lobby":
            self._announce("role", who, f"{name} takes the role of {role}", "")

    async def pass_second(self) -> None:
        """Plays a live drill's tick. One that runs late delays the next, and none is made up for."""
        began = time.monotonic()
        if self.episode.live and self._own_clock and self.phase == "running" and not self.over:
            with contextlib.suppress(WrongMoment):
                await self.session.tick()
        self._sample()
        self._feed_hand_changes()
        await self._raise_events()
        await self.save_progress()
        await asyncio.sleep(max(0, began + TICK_S - time.monotonic()))

    async def act(self, given: Any, who: str) -> Entry:
        self._must_be_running()
        step = await self.session.step(given)
        self._responders[len(self.history.steps) - 1] = who
        self._sample()
        self._feed_hand_changes()
        seen, panel = step.observation, None
        action = None if isinstance(step.action, str) else self.episode.action_model.parse(step.action)
        if action and not (self.episode.live or seen.error or self.over):
            panel = panel_of(self.episode, action, self.episode.last_result)
        line = given.encode(errors="replace").decode() if isinstance(given, str) else line_of(step.action)
        if action and action.action_type is ActionType.REPORT:
            entry = Entry(step.ticks_played, who, "status", line, action.text or "")
        else:
            entry = Entry(
                step.ticks_played, who, "change" if step.changed else "look", line, seen.output, seen.error, panel
            )
        self.feed.append(entry)
        await self._raise_events()
        await self.save_progress()
        return entry

    async def look(self, look: Look, who: str, *, facilitator: bool = False) -> Panel:
        self._must_be_running()
        if self.episode.live:
            panel = await free_look(self.episode, look)
            if not facilitator:
                self._note_panel_look(look, who)
            return panel
        entry = await self.act(look.action(self.episode), who)
        return entry.panel or {"panel": look.panel, "error": entry.error or "The drill is over."}

    async def hint(self, who: str) -> Entry:
        self._must_be_running()
        if (taken := self.history.hints_taken) >= len(self.hints):
            raise Refused("no hint is left")
        self.episode.note_hint()
        self._note("hint", who, self.hints[taken])
        entry = Entry(len(self.history.ticks), who, "hint", f"Hint {taken + 1} of 3", self.hints[taken])
        self.feed.append(entry)
        await self.save_progress()
        return entry

    async def add_fault(self, order: Order, who: str) -> None:
        """Adds a fault to the incident, now or at a later tick. The responders learn of it only by its page."""
        if order.at is None or self.over:
            self._must_be_running()
        surprise = self.surprises.plan(order, who)
        if order.at is None:
            await self._strike(surprise)
            await self._raise_events()
            await self.save_progress()
        else:
            self.surprises.schedule(surprise)

    async def _strike(self, surprise: Surprise) -> None:
        ticks = len(self.history.ticks)
        await self.surprises.strike(surprise)
        self._note("fault", surprise.by, f"{surprise.fault.name} on {surprise.fault.target}", ticks)
        self._noted_looks.clear()  # The same look may now show something new.
        self._sample()

    async def _raise_events(self) -> None:
        """Lets what is due happen: a scheduled fault, its page, and a stakeholder's request."""
        while self.phase == "running" and not self.over and (surprise := self.surprises.take_due()):
            with contextlib.suppress(Refused, WrongMoment):  # The facilitator's view tells of a refusal.
                await self._strike(surprise)
        if self.phase == "running" and not self.over:
            if page := self.surprises.next_page():
                self._announce("page", "Pager", "A new page", page)
            if request := self.stakeholders.next_request(self._paging):
                self._announce("request", request.who, "A request for an update", request.text)

    async def save_progress(self) -> None:
        """Saves the drill as interrupted, which it will have been if this process is killed."""
        progress = len(self.history.steps), len(self._moments), len(self.history.ticks) // SAVE_EVERY_TICKS, self.over
        if progress != self._saved_at and not self._ended and self.phase != "lobby":
            self._saved_at = progress
            try:
                await self._records.save(self.record("interrupted"), self.history, running=True)
            except (OSError, ValueError) as error:
                logger.warning("A running drill could not be saved, and goes on: %s", error)

    async def end(self, record: Record) -> None:
        """Saves the drill for the last time, and lets it be listed."""
        self._ended = True
        await self._records.save(record, self.history)

    def record(self, ending: Ending) -> Record:
        history, grade = self.history, self.history.grade
        assert history.options.task_id and history.options.seed is not None
        unnamed = [BY_HAND if step.by_hand else BY_API for step in history.steps]
        responders = [self._responders.get(index, otherwise) for index, otherwise in enumerate(unnamed)]
        self.episode.name_responder(", ".join(dict.fromkeys(responders)))
        return Record(
            id=self.id,
            started_at=history.started_at,
            task_id=history.options.task_id,
            seed=history.options.seed,
            live=self.episode.live,
            ending="finished" if grade else ending,
            score=grade.score if grade else None,
            recovered=bool(grade and grade.recovered),
            causes=[Cause.of(fault, history.rules) for fault in self.faults],
            responders=responders,
            moments=self._moments,
            safe=bool(grade and grade.safe),
            timing=timing(history, self.session.application, self._moments) if grade else None,
            people=self.team.people(),
            assigned=self._assigned,
            panel_looks=self._panel_looks,
        )

    def _feed_hand_changes(self) -> None:
        for index, step in enumerate(self.history.steps):
            if step.by_hand and index not in self._responders:
                self._responders[index], seen = BY_HAND, step.observation
                kind: Literal["look", "change"] = "change" if step.changed else "look"
                self.feed.append(Entry(step.ticks_played, BY_HAND, kind, line_of(step.action), seen.output, seen.error))

    def _must_be_running(self) -> None:
        if self.over:
            raise WrongMoment("the drill is over")
        if self.phase != "running":
            raise WrongMoment("the drill has not begun" if self.phase == "lobby" else "the drill is paused")

    def _note(self, kind: MomentKind, who: str, text: str, tick: int | None = None) -> None:
        tick = len(self.history.ticks) if tick is None else tick
        self._moments.append(Moment(tick=tick, after_steps=len(self.history.steps), kind=kind, who=who, text=text))

    def _announce(self, kind: MomentKind, who: str, title: str, text: str) -> None:
        """Puts something in the record and in the feed."""
        if len(self._moments) < MAX_MOMENTS:
            self._note(kind, who, text or title)
            self.feed.append(Entry(len(self.history.ticks), who, kind, title, text))

    def _note_panel_look(self, look: Look, who: str) -> None:
        """Records the first time that a person looks at something, for the debrief."""
        fields = {name: value for name, value in look.fields().items() if name not in ("text", "trace_id")}
        key = (who, *fields.values())
        if key not in self._noted_looks and len(self._panel_looks) < MAX_PANEL_LOOKS:
            self._noted_looks.add(key)
            self._panel_looks.append(PanelLook(tick=len(self.history.ticks), who=who, action=fields))

    def _sample(self) -> None:
        if not self.over and len(self.history.ticks) != self.samples[-1][0]:
            self._chart(len(self.history.ticks), self.episode.target.latest.signals)

    def _chart(self, tick: int, signals: Signals) -> None:
        charts, signals = self.episode.target.topology.charts.values(), self.free_signals(signals)
        self.samples.append([tick, *(signals[service].get(name) for chart in charts for service, name in chart)])
