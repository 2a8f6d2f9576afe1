"""A server's open drills: their links, who is in them, and how each ends."""

import asyncio
import dataclasses
import logging
import secrets
import time
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from warroom.env_api.drills.debrief import why_no_cause
from warroom.env_api.drills.drill import Drill, random_task
from warroom.env_api.drills.records import Cause, Ending, Records
from warroom.env_api.drills.repair import play_reference
from warroom.env_api.hosting.sessions import Sessions
from warroom.env_api.session import Session
from warroom.harness.errors import Refused, WrongMoment

PRESENT_FOR_S = 5
MAX_NAMES = 50
MAX_ENDED = 512
CLOSE_DEADLINE_S = 30

logger = logging.getLogger(__name__)


class Start(BaseModel):
    model_config = ConfigDict(extra="forbid")

    task: str | None = Field(None, description="Default: a surprise")
    seed: int | None = None
    live: bool = True
    facilitate: bool = False
    standing: bool = False


class Room:
    def __init__(self, drill: Drill, facilitated: bool, standing: bool) -> None:
        self.drill = drill
        self.standing = standing
        self.responder_key = secrets.token_urlsafe(24)
        self.facilitator_key = secrets.token_urlsafe(24) if facilitated else None
        self.visited_at = time.monotonic()
        self._visits: dict[str, float] = {}

    def visit(self, who: str) -> None:
        self.visited_at = self.drill.session.used_at = now = time.monotonic()
        self._visits = {name: at for name, at in self._visits.items() if now - at < PRESENT_FOR_S}
        if who in self._visits or len(self._visits) < MAX_NAMES:
            self._visits[who] = now

    def view(self, facilitator: bool, feed_since: int, samples_since: int) -> dict[str, Any]:
        """Returns the room as the page shows it. Only ``answer`` tells the task, the seed or the cause."""
        drill, history = self.drill, self.drill.history
        observation = drill.episode.observation
        answer = {
            "task": history.options.task_id,
            "seed": str(history.options.seed),
            "causes": [Cause.of(fault, history.rules).model_dump() for fault in drill.faults],
            "why_no_cause": why_no_cause(history),
            "hints": drill.hints,
        }
        return observation.model_dump(include={"alerts", "services_status"}) | {
            "metrics_summary": drill.free_signals(drill.episode.target.latest.signals),
            "page": "\n".join((history.page, *history.page_additions)).strip(),
            "rules": drill.episode.target.topology.safety_rules,
            "live": drill.episode.live,
            "standing": self.standing,
            "over": drill.over,
            "used": len(history.ticks) if drill.episode.live else len(history.steps),
            "limit": history.rules.max_ticks,
            "filed": history.filed,
            "hints_left": len(drill.hints) - history.hints_taken,
            "present": sorted(self._visits),
            "invite": self.responder_key,
            "feed": [dataclasses.asdict(entry) for entry in drill.feed[feed_since:]],
            "samples": drill.samples[samples_since:],
            "answer": answer if facilitator else None,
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
        options = {"task_id": start.task or random_task(self._sessions.application), "seed": start.seed}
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
        return await self._open_room(Drill(session, self._records), start)

    async def _on_standing(self, session: Session, options: dict[str, Any], start: Start) -> Drill:
        """Starts a drill on the standing stack. An incident that was injected there is taken up as it is."""
        if self.holds(session) or (session.running and not session.episode.live):
            raise WrongMoment("a drill or an agent is using the standing stack; wait for it, or run warroom heal")
        if session.running:
            if start.facilitate:
                raise WrongMoment("an injected incident is running, and a facilitator would see its answer; join it")
            return Drill(session, self._records, own_clock=False)
        await session.reset(options, live=start.live)
        return Drill(session, self._records)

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
            while not (drill.over or self._closing):
                if time.monotonic() - room.visited_at >= self._sessions.idle_limit_s:
                    ending = "abandoned"
                    break
                await drill.pass_second()
        except Exception:
            logger.exception("A drill's clock failed")
        if await self._end(room, ending) and drill.faults and not self._closing:
            record = drill.record(ending)
            self.repairing.add(record.id)
            try:
                record.repair = await play_reference(
                    self._sessions.application, self._sessions.pool, drill.history.options, drill.faults
                )
                await self._records.save(record)
            finally:
                self.repairing.discard(record.id)

    async def _end(self, room: Room, ending: Ending) -> bool:
        """Gives the stack back and saves the drill. Returns whether it is saved."""
        drill = room.drill
        if not room.standing:
            await self._sessions.close(drill.session)
        elif not drill.over:
            await drill.session.close("the drill ended")
        try:
            await drill.end(drill.record(ending))
            outcome = {"record": drill.id}
        except Exception as error:
            logger.exception("A drill could not be saved")
            grade = drill.history.grade
            verdict = f" It scored {grade.score}. {' '.join(grade.reasons)}" if grade else ""
            outcome = {"problem": f"The drill could not be saved ({error}): check WARROOM_DATA.{verdict}"}
        for key in filter(None, (room.responder_key, room.facilitator_key)):
            del self.open[key]
            self.ended[key] = outcome
        self.ended = dict(list(self.ended.items())[-MAX_ENDED:])
        return "record" in outcome

    async def close(self) -> None:
        """Ends the drills in progress, and saves them as they stand, with no score."""
        self._closing = True
        if self._running:
            await asyncio.wait(self._running, timeout=CLOSE_DEADLINE_S)
