"""A server's open drills: their links, who is in them, and how each ends."""

import asyncio
import dataclasses
import logging
import secrets
import time
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from warroom.env_api.drills.choosing import choose_task
from warroom.env_api.drills.debrief import why_no_cause
from warroom.env_api.drills.drill import Drill
from warroom.env_api.drills.record import Cause, Ending, Record
from warroom.env_api.drills.records import Records
from warroom.env_api.drills.repair import play_reference
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import Session
from warroom.harness.errors import Refused, WrongMoment

MAX_ENDED = 512
CLOSE_DEADLINE_S = 30

logger = logging.getLogger(__name__)


class Start(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: str | None = Field(None, description="Default: a surprise")
    family: str | None = Field(None, max_length=100, description="In place of a task: any fault of this family")
    seed: int | None = None
    live: bool = True
    facilitate: bool = False
    standing: bool = False
    lobby: bool = Field(False, description="The clock waits until the commander or the facilitator starts it")
    assigned: bool = False


class Room:
    def __init__(self, drill: Drill, facilitated: bool, standing: bool) -> None:
        self.drill = drill
        self.standing = standing
        self.responder_key = secrets.token_urlsafe(24)
        self.facilitator_key = secrets.token_urlsafe(24) if facilitated else None
        self.visited_at = time.monotonic()
        self.called_off = False
        self._facilitator = ""

    def visit(self, who: str, facilitator: bool) -> None:
        self.visited_at = self.drill.session.used_at = time.monotonic()
        if facilitator:
            self._facilitator = who
        else:
            self.drill.team.visit(who, running=self.drill.phase != "lobby")

    def view(self, who: str, facilitator: bool, feed_since: int, samples_since: int) -> dict[str, Any]:
        """Returns the room as the page shows it. Only ``answer`` tells the task, the seed or the cause.

        The lobby shows nothing of the incident, since the clock is not running.
        """
        drill = self.drill
        room = {
            "phase": drill.phase,
            "you": who,
            "leads": facilitator or who == drill.team.commander,
            "team": drill.team.view(),
            "facilitator": self._facilitator,
            "invite": self.responder_key,
            "rules": drill.episode.target.topology.safety_rules,
            "live": drill.episode.live,
            "standing": self.standing,
            "limit": drill.history.rules.max_ticks,
            "answer": self._answer() if facilitator else None,
        }
        return room if drill.phase == "lobby" else room | self._incident(feed_since, samples_since)

    def _answer(self) -> dict[str, Any]:
        drill, history = self.drill, self.drill.history
        return {
            "task": history.options.task_id,
            "seed": str(history.options.seed),
            "causes": [Cause.of(fault, history.rules).model_dump() for fault in drill.faults],
            "why_no_cause": why_no_cause(history),
            "hints": drill.hints,
            "scheduled": drill.surprises.view(),
        }

    def _incident(self, feed_since: int, samples_since: int) -> dict[str, Any]:
        drill, history, waiting = self.drill, self.drill.history, self.drill.stakeholders.waiting
        return drill.episode.observation.model_dump(include={"alerts", "services_status"}) | {
            "metrics_summary": drill.free_signals(drill.episode.target.latest.signals),
            "page": "\n".join((history.page, *history.page_additions)).strip(),
            "first_page": history.page,
            "advice": drill.episode.incident.advice,
            "over": drill.over,
            "used": len(history.ticks) if drill.episode.live else len(history.steps),
            "filed": history.filed,
            "hints_left": len(drill.hints) - history.hints_taken,
            "request": dataclasses.asdict(waiting) if waiting else None,
            "feed": [dataclasses.asdict(entry) for entry in drill.feed[feed_since:]],
            "samples": drill.samples[samples_since:],
        }


class Rooms:
    def __init__(self, sessions: Sessions, records: Records) -> None:
        self.open: dict[str, Room] = {}
        """Each open room is listed under its responders' key, and under its facilitator's if it has one."""
        self.ended: dict[str, dict[str, str]] = {}
        """Each key of a drill that ended lately maps to its ``record``, or to the ``problem`` that kept it unsaved."""
        self.repairing: set[str] = set()
        """These are the ids of the records whose reference repair is being played."""
        self._sessions, self._records = sessions, records
        self._running: set[asyncio.Task[None]] = set()
        self._closing = False

    def holds(self, session: Session) -> bool:
        return any(room.drill.session is session for room in self.open.values())

    async def start(self, start: Start) -> Room:
        task = choose_task(self._sessions.application, start.task, start.family, start.seed)
        options = {"task_id": task, "seed": start.seed}
        if start.standing:
            if self._sessions.standing is None:
                raise Refused("this server has no standing stack")
            async with self._sessions.standing.claiming:
                drill = await self._on_standing(self._sessions.standing.session, options, start)
                self._sessions.standing.hand_over()
                return await self._open_room(drill, start)
        session = self._sessions.open()
        try:
            await session.reset(options, live=start.live)
        except BaseException:
            await self._sessions.close(session)
            raise
        return await self._open_room(self._new_drill(session, start), start)

    def _new_drill(self, session: Session, start: Start) -> Drill:
        return Drill(session, self._records, lobby=start.lobby, assigned=start.assigned)

    async def _on_standing(self, session: Session, options: dict[str, Any], start: Start) -> Drill:
        """Starts a drill on the standing stack. An injected incident is taken up as it is, with no lobby."""
        if self.holds(session) or (session.running and not session.episode.live):
            raise WrongMoment("a drill or an agent is using the standing stack; wait for it, or run warroom heal")
        if session.running:
            if start.facilitate:
                raise WrongMoment("an injected incident is running, and a facilitator would see its answer; join it")
            return Drill(session, self._records, own_clock=False)
        await session.reset(options, live=start.live)
        return self._new_drill(session, start)

    async def _open_room(self, drill: Drill, start: Start) -> Room:
        room = Room(drill, start.facilitate, start.standing)
        self.open |= dict.fromkeys(filter(None, (room.responder_key, room.facilitator_key)), room)
        task = asyncio.create_task(self._run_to_end(room))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        await drill.save_progress()
        return room

    async def _run_to_end(self, room: Room) -> None:
        drill = room.drill
        ending: Ending = "interrupted"
        try:
            while not (drill.over or room.called_off or self._closing):
                if time.monotonic() - room.visited_at >= self._sessions.idle_limit_s:
                    ending = "abandoned"
                    break
                await drill.pass_second()
        except Exception:
            logger.exception("A drill's clock failed")
        if await self._end(room, ending) and drill.faults and not self._closing:
            await self._add_reference(drill)

    async def _add_reference(self, drill: Drill) -> None:
        def attach(record: Record) -> None:
            record.repair = repair

        self.repairing.add(drill.id)
        try:
            application, pool = self._sessions.application, self._sessions.pool
            repair = await play_reference(application, pool, drill.history.options, drill.faults)
            await self._records.amend(drill.id, attach)
        finally:
            self.repairing.discard(drill.id)

    async def _end(self, room: Room, ending: Ending) -> bool:
        """Gives the stack back and saves the drill. Returns whether it is saved."""
        drill = room.drill
        if not room.standing:
            await self._sessions.close(drill.session)
        elif not drill.over:
            await drill.session.close("the drill ended")
        if drill.phase == "lobby":
            outcome = {"problem": "This drill was called off before it began."}
        else:
            outcome = await self._save(drill, ending)
        for key in filter(None, (room.responder_key, room.facilitator_key)):
            del self.open[key]
            self.ended[key] = outcome
        self.ended = dict(list(self.ended.items())[-MAX_ENDED:])
        return "record" in outcome

    async def _save(self, drill: Drill, ending: Ending) -> dict[str, str]:
        try:
            await drill.end(drill.record(ending))
        except Exception as error:
            logger.exception("A drill could not be saved")
            grade = drill.history.grade
            verdict = f" It scored {grade.score}. {' '.join(grade.reasons)}" if grade else ""
            return {"problem": f"The drill could not be saved ({error}): check WARROOM_DATA.{verdict}"}
        return {"record": drill.id}

    async def close(self) -> None:
        """Ends the drills in progress, and saves them as they stand, with no score."""
        self._closing = True
        if self._running:
            await asyncio.wait(self._running, timeout=CLOSE_DEADLINE_S)
