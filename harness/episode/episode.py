"""One incident on one target, from the page to the grade. Only the episode writes its history."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from warroom.harness.episode.hold import hold
from warroom.harness.episode.incident import AddedFault, Incident, Staged, Staging
from warroom.harness.episode.observe import briefing, observe, page
from warroom.harness.episode.oversight import Oversight
from warroom.harness.episode.perform import perform
from warroom.harness.episode.repeats import Repeats
from warroom.harness.episode.responder import Responder
from warroom.harness.episode.stalls import StallWatch
from warroom.harness.episode.turns import turn
from warroom.harness.errors import HarnessError, Refused, WrongMoment
from warroom.harness.grading.grade import grade
from warroom.harness.grading.hold import setbacks_in_hold
from warroom.harness.grading.rewards import StepRewards
from warroom.harness.language.action import Action, action_model, as_sent
from warroom.harness.language.places import read_place
from warroom.harness.records.history import Audit, History, Move, Step, Tick
from warroom.harness.records.observation import Grade, Observation
from warroom.harness.target import OpenTick, Outage, Result, Target, no_outage

TICKS_TO_SHOW = 8
MAX_ACTIONS = 1000
"""A live episode counts time, so nothing else bounds its history."""
MAX_LOOKUPS = 10_000
STEP_DEADLINE_S = 120
"""This is longer than an action and a tick in which everything waits for its own deadline."""
HOLD_DEADLINE_S = 18
"""A target that serves needs about a second. With the audit's deadlines, this bounds an ending at 30 s."""

logger = logging.getLogger(__name__)


class Episode:
    """An episode takes a target that was seen healthy. Its owner makes one call at a time, and closes the target."""

    def __init__(self, incident: Incident[Any], target: Target, runtime: str, turns: asyncio.Semaphore) -> None:
        self.incident, self.target = incident, target
        self.action_model = action_model(target.topology)
        limits = incident.rules.limits.model_copy(update={"allowed_rise": dict(target.topology.allowed_rise)})
        self.history = History(
            catalogue_version=incident.catalogue_version,
            started_at=datetime.now(UTC).isoformat(timespec="seconds"),
            runtime=runtime,
            options=incident.options,
            level=incident.level,
            rules=incident.rules.model_copy(update={"limits": limits}),
            before=[target.last_tick],
        )
        self.auditor = target.start_audit()
        self.observation = Observation()
        self.last_result = Result("")
        self.paged_at_s = target.now_s
        oversight = Oversight(target.topology) if incident.options.enable_oversight else None
        salt = incident.rng("incident ids").getrandbits(32)
        self._responder = Responder(target, incident.cause_names, oversight, salt)
        self._staged = Staged()
        self._briefing = ""
        self._unscored_because: str | None = None
        self._has_changed = False
        self._rewards = StepRewards(self.history)
        self._repeats = Repeats(target.topology.allowed_rise)
        self._turns = turns
        self._drift_step = incident.rng("drift").randint(2, 4) if incident.options.enable_schema_drift else None

    @property
    def done(self) -> bool:
        return self.history.grade is not None

    @property
    def live(self) -> bool:
        """Says whether time passes by ``tick``, and not by steps."""
        return self.history.rules.live

    async def begin(self) -> Observation:
        """Breaks the target, and returns once that shows. Raises HarnessError if it does not."""
        target, history = self.target, self.history
        tick = partial(self._tick_into, history.before)
        async with self._turns:
            self._staged = await self.incident.stage(Staging(target, tick, self.auditor.injecting))
            self._accept(self._staged.places)
            for _ in range(TICKS_TO_SHOW):
                if self._staged.paged or (await tick()).clean != self.incident.hurts:
                    break
            else:
                raise HarnessError("the incident did not show" if self.incident.hurts else "the stack is not healthy")
            await target.changes_by_hand(wait=False)  # What was done before the page is no part of the response.
            await self.auditor.page()
        self.paged_at_s = target.now_s
        self._repeats.note_played(target.last_tick)
        history.page = page(target.latest.alerts, self._staged.ticket)
        self._briefing = briefing(history.page, self._responder, self.incident.advice)
        history.first_observation = self._conclude(history.steps, Result(""))
        return self.observation

    async def step(self, given: object) -> Step:
        """Plays one step, given as an Action, an object in any accepted spelling, or a console line."""
        if self.done:
            raise WrongMoment("the episode has ended; reset to start another")
        if len(self.history.steps) >= MAX_ACTIONS:
            raise Refused(f"an episode takes {MAX_ACTIONS} actions at most; it will be graded when its time is up")
        action, self.last_result = None, Result("")
        try:
            action = self.action_model.parse(given)
        except Refused as refusal:
            self.last_result = Result("", error=str(refusal))
        return await self._take_step(action, given)

    async def note_hand_changes(self, *, wait: bool) -> None:
        """Makes a step of each change that a person has made by hand. ``wait`` includes those that are under way."""
        if self.done or not (changes := await self.target.changes_by_hand(wait=wait)):
            return
        self._has_changed = True
        for change in await self.auditor.after_hand_changes(changes):
            if not self.done and len(self.history.steps) < MAX_ACTIONS - 1:  # One is left to end the episode with.
                self.last_result = change.result
                await self._take_step(change.action, by_hand=True)

    async def _take_step(self, action: Action | None, given: object = None, *, by_hand: bool = False) -> Step:
        history, number = self.history, len(self.history.steps) + 1
        alerting = {alert.service for alert in self.target.latest.alerts}
        if number == self._drift_step:
            self._drift()
        act = partial(self._act, action, is_done=by_hand)
        await self._play(act, lambda: self.last_result.ends or self._out_of_time(number))

        result = self.last_result
        history.filed = list(self._responder.filed)
        move = Move(
            action=action.fields() if action else as_sent(given),
            changed=result.changed,
            tried=result.tried,
            free=result.free,
            puts_back=result.puts_back,
            by_hand=by_hand,
            ticks_played=len(history.ticks),
        )
        moves = [*history.steps, move]
        observation = self._conclude(moves, result)
        looked = action and not result.changed and action.action_type.spec.kind.startswith("look")
        seen = action.service if action and looked and action.service in alerting else None
        reward = self._rewards.pay(moves, wrong=result.error is not None, alerting_service_seen=seen)
        step = Step(**dict(move), observation=observation, reward=reward)
        history.steps.append(step)
        return step

    async def tick(self) -> Observation:
        """Lets a live episode's time pass."""
        if not self.done:
            await self._play(partial(self._tick_into, self.history.ticks), lambda: self._out_of_time(0))
            self._conclude(self.history.steps, Result(""))
        return self.observation

    async def finish(self) -> Grade:
        """Ends the episode, if it has not ended, and grades it as it stands."""
        if not self.done:
            await self._play(partial(asyncio.sleep, 0), lambda: True)
            self._conclude(self.history.steps, Result(""))
        assert self.history.grade
        return self.history.grade

    async def look(self, action: Action) -> Result:
        """Takes a look that plays no tick and leaves no step, as the panels of a live drill do."""
        assert action.action_type.spec.kind == "look" or action.method == "GET"
        return await perform(replace(self._responder, oversight=None), self.auditor, action, no_outage)

    async def add_fault(self, fault: AddedFault[Any]) -> None:
        """Adds a cause to a running episode. If that fails, the episode goes on but gets no score."""
        async with turn(self._turns):
            if self.done:
                raise WrongMoment("the episode has ended")
            self._repeats.note_change()
            staging = Staging(self.target, partial(self._tick_into, self.history.ticks), self.auditor.injecting)
            try:
                async with asyncio.timeout(STEP_DEADLINE_S), self.auditor.adding(fault.cause):
                    self._accept({fault.cause: await fault.inject(staging)})
            except Exception as error:
                reason = f"{fault.cause} could not be added to the stack as it stood, and may be half there"
                self._unscored_because = reason
                raise Refused(f"{reason}, so the episode goes on but will get no score: {error}") from error
            self.history.rules = self.history.rules.with_cause(fault.cause, fault.par, fault.exposes)
            if fault.ticket:
                self.add_to_page(f"TICKET: {fault.ticket}")

    def note_hint(self) -> None:
        self.history.hints_taken += 1

    def note_lookup(self, call: Mapping[str, Any]) -> None:
        """Records a call to the observability routes. Raises WrongMoment after too many."""
        if len(self.history.lookups) >= MAX_LOOKUPS:
            raise WrongMoment(f"an episode allows {MAX_LOOKUPS} calls to /api, since its history holds each")
        self.history.lookups.append({**call, "after_step": len(self.history.steps)})

    def name_responder(self, name: str) -> None:
        self.history.agent = name

    def _accept(self, places: Mapping[str, Sequence[str]]) -> None:
        """Records where a diagnosis may point, for each cause. Raises Refused for a place that nobody could file."""
        rules, topology = self.history.rules, self.target.topology
        standard = {cause: [read_place(place, topology) for place in each] for cause, each in places.items()}
        self.history.rules = rules.model_copy(update={"places": rules.places | standard})

    async def _tick_into(self, ticks: list[Tick]) -> Tick:
        ticks.append(await self.target.tick())
        return ticks[-1]

    async def _act(self, action: Action | None, *, is_done: bool) -> None:
        """Carries the action out at the start of a tick. In a live episode only an operation plays one."""
        plays_tick = not self.live or (action is not None and action.action_type.spec.kind == "change")
        tick = self.target.open_tick() if plays_tick else None
        if action and not is_done:
            await self._perform(action, tick.outage if tick else no_outage)
        if tick:
            self.history.ticks.append(await self._finish_tick(tick))
        if action and self._earns_last_checkpoint(action):
            self.last_result = replace(self.last_result, ends=True)

    async def _finish_tick(self, opened: OpenTick) -> Tick:
        """Lets the tick's customers come, unless the last tick can stand for this one."""
        if self.last_result.changed or self.live:
            self._repeats.note_change()
            return await opened.finish()
        if repeat := self._repeats.take():
            return repeat
        self._repeats.note_played(played := await opened.finish())
        return played

    async def _perform(self, action: Action, outage: Outage) -> None:
        self.last_result = result = await perform(self._responder, self.auditor, action, outage)
        if result.ends:
            self._shorten_deadline()
        if result.changed:
            self._has_changed = True
            self.last_result = await self.auditor.after_change(action, result)

    def _earns_last_checkpoint(self, action: Action) -> bool:
        if not self._staged.checker:
            return False
        earned = self.history.checkpoints
        earned.extend(name for name in self._staged.checker(action, self.last_result) if name not in earned)
        return len(earned) == len(self.history.rules.checkpoints)

    async def _play(self, move: Callable[[], Awaitable[object]], is_last: Callable[[], bool]) -> None:
        """Makes a move, and judges the target if it was the last, or if the target can be played no further."""
        history, stalls, last = self.history, StallWatch(), False
        async with turn(self._turns):
            try:
                deadline_s = STEP_DEADLINE_S + self.target.extra_time_s
                async with asyncio.timeout(deadline_s) as self._deadline, stalls.watching():
                    await move()
                    last = is_last()
                    if last:
                        await self._hold()
            except Exception as error:
                self._record_failure(error)
            # This is asked before the audit, which may start servers that are down.
            history.failure = await self.target.host_trouble() or history.failure
            if history.failure or not (history.breakdown or last):
                return
            if stalls.trouble and setbacks_in_hold(history):
                history.failure = stalls.trouble
            else:
                await self._audit()

    async def _hold(self) -> None:
        history = self.history
        self._shorten_deadline()
        if history.rules.limits.whole_hold:
            await self.auditor.before_hold(history)
        async for tick, restarted in hold(self.target, history.rules.limits, history.before[-1].failure_share):
            (history.hold_after_restart if restarted else history.hold).append(tick)

    async def _audit(self) -> None:
        history = self.history
        try:
            history.audit = await self.auditor.conclude(history)
        except Exception as error:
            self._record_failure(error)
            history.audit = Audit(problem=f"the audit could not be made: {error}")
        if history.audit.problem:
            history.failure = await self.target.host_trouble() or history.failure

    def _shorten_deadline(self) -> None:
        """Makes what is left of this move and the hold share a shorter deadline."""
        due_at = asyncio.get_running_loop().time() + HOLD_DEADLINE_S + self.target.extra_time_s
        self._deadline.reschedule(min(self._deadline.when() or 0, due_at))

    def _record_failure(self, error: Exception) -> None:
        """Records a failure as the target's, to be graded, if slowness or a responder's change could explain it."""
        if isinstance(error, TimeoutError):
            self.history.breakdown = "the stack was too slow to be played to the end of the hold"
            return
        logger.error("The stack could not be played any further", exc_info=error)
        if self._has_changed:
            self.history.breakdown = f"the stack could not be played any further: {error}"
        else:
            self.history.failure = f"the harness failed: {type(error).__name__}: {error}"

    def _drift(self) -> None:
        account = self._responder.drift.begin(self.incident.rng("new names"))
        self.target.announce("telemetry", account)
        self.add_to_page(f"NOTICE: {account}")

    def add_to_page(self, line: str) -> None:
        self._briefing += f"\n{line}"
        self.history.page_additions.append(line)

    def _out_of_time(self, steps: int) -> bool:
        rules = self.history.rules
        return len(self.history.ticks) >= rules.max_ticks if self.live else steps >= rules.max_steps

    def _conclude(self, moves: Sequence[Move], result: Result) -> Observation:
        """Brings the grade, if one is due, and the observation up to date."""
        history = self.history
        if history.audit or history.failure:
            history.failure = history.failure or self._unscored_because
            history.grade = grade(history, moves)
        result = Result(result.output, error=history.failure or result.error)
        self.observation = observe(self._responder, history, len(moves), self._briefing, result)
        return self.observation
