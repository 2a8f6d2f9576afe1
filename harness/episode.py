"""One incident on one stack, from the page to the grade."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import UTC, datetime

from warroom.harness.actions.model import Action, as_sent
from warroom.harness.actions.perform import perform
from warroom.harness.actions.scene import Result, Scene
from warroom.harness.actions.table import SPECS
from warroom.harness.audit import Auditor
from warroom.harness.care import Care
from warroom.harness.changes import Change
from warroom.harness.errors import HarnessError, Refused, WrongMoment
from warroom.harness.grade import grade, setbacks_in_hold
from warroom.harness.history import Audit, History, Step
from warroom.harness.hold import hold
from warroom.harness.host_trouble import StallWatch, host_trouble
from warroom.harness.incident import Incident, Setting
from warroom.harness.observation import Grade, Observation, Reward
from warroom.harness.observe import briefing, observe
from warroom.harness.oversight import Oversight
from warroom.harness.rewards import Paymaster
from warroom.harness.stack import Stack
from warroom.harness.ticker import Ticker
from warroom.harness.turns import turn

TICKS_TO_SHOW = 8
MAX_ACTIONS = 1000
"""A live episode counts time, so nothing else bounds its history."""
STEP_DEADLINE_S = 120
"""Longer than an action and a tick in which everything waits for its own deadline."""
HOLD_DEADLINE_S = 18
"""A stack that serves needs about a second. With the audit's deadlines, this bounds an ending at 30 s."""

logger = logging.getLogger(__name__)


class Episode:
    """Takes a stack that was seen healthy. Its owner makes one call at a time, and closes the stack."""

    def __init__(self, incident: Incident, ticker: Ticker, runtime: str, turns: asyncio.Semaphore) -> None:
        self.incident = incident
        self.history = History(
            catalogue_version=incident.catalogue_version,
            started_at=datetime.now(UTC).isoformat(timespec="seconds"),
            runtime=runtime,
            options=incident.options,
            level=incident.level,
            rules=incident.rules,
            before=ticker.record or [],
        )
        oversight = Oversight() if incident.options.enable_oversight else None
        salt = incident.rng("incident ids").getrandbits(32)
        self.auditor = Auditor(ticker)
        self._care = Care(ticker.stack, self.auditor)
        self.scene = Scene(ticker, incident.public_causes, self.history.filed, oversight, incident_salt=salt)
        self.scene.before_change = self._care.before
        self._has_changed = False
        self.observation = Observation()
        self._setting = Setting()
        self._page = ""
        self._spoiled: str | None = None
        self._paymaster = Paymaster(self.history)
        self._turns = turns
        self._drift_step = incident.rng("drift").randint(2, 4) if incident.options.enable_schema_drift else None

    @property
    def done(self) -> bool:
        return self.history.grade is not None

    @property
    def live(self) -> bool:
        """Time passes by ``tick``, not by steps."""
        return self.history.rules.live

    async def begin(self) -> Observation:
        """Breaks the stack, and returns once that shows. Raises HarnessError if it does not."""
        ticker, history = self.scene.ticker, self.history
        ticker.record = history.before
        async with self._turns:
            self._setting = await self.incident.stage(ticker, self.auditor.injecting)
            for _ in range(TICKS_TO_SHOW):
                if (await ticker.tick()).clean != self.incident.hurts:
                    break
            else:
                raise HarnessError("the incident did not show" if self.incident.hurts else "the stack is not healthy")
            await self.auditor.page()
        ticker.record = history.ticks
        self._page = briefing(ticker.alerts, self._setting.ticket, self.scene.oversight is not None)
        self._conclude(Result(""))
        history.first_observation = self.observation
        return self.observation

    async def step(self, given: object) -> Step:
        """Takes an Action, an object in any accepted spelling, or a console line."""
        if self.done:
            raise WrongMoment("the episode has ended; reset to start another")
        history, number = self.history, len(self.history.steps) + 1
        if number > MAX_ACTIONS:
            raise Refused(f"an episode takes {MAX_ACTIONS} actions at most; it will be graded when its time is up")
        alerting = {alert.service for alert in self.scene.ticker.alerts}
        action, result = None, Result("")
        try:
            action = Action.parse(given)
        except Refused as refusal:
            result = Result("", error=str(refusal))

        async def act() -> None:
            nonlocal result
            free = self.live and (action is None or SPECS[action.action_type].kind != "change")
            async with contextlib.nullcontext() if free else self.scene.ticker.ticking():
                if action:
                    result = await self._perform(action)
            if action and self._earns_last_checkpoint(action, result):
                result = replace(result, ends=True)

        if number == self._drift_step:
            self._drift()
        await self._play(act, lambda: result.ends or self._out_of_time(number))
        # The grade counts this step, and the step then shows the grade.
        step = Step(
            action=action.fields() if action else as_sent(given),
            changed=result.changed,
            tried=result.tried,
            free=result.free,
            puts_back=result.puts_back,
            ticks_played=len(history.ticks),
            observation=self.observation,
            reward=Reward(value=0),
        )
        history.steps.append(step)
        self._conclude(result)
        looked = action and not result.changed and SPECS[action.action_type].kind.startswith("look")
        seen = action.service if action and looked and action.service in alerting else None
        reward = self._paymaster.pay(wrong=result.error is not None, alerting_service_seen=seen)
        history.steps[-1] = step.model_copy(update={"observation": self.observation, "reward": reward})
        return history.steps[-1]

    async def tick(self) -> Observation:
        """Lets a live episode's time pass."""
        if not self.done:
            await self._play(self.scene.ticker.tick, lambda: self._out_of_time(0))
            self._conclude(Result(""))
        return self.observation

    async def worsen(
        self, inject: Callable[[Stack], Awaitable[None]], cause: str, par: int, ticket: str, *, exposes: bool
    ) -> None:
        """Adds a cause in mid-episode."""
        async with turn(self._turns):
            if self.done:
                raise WrongMoment("the episode has ended")
            try:
                async with asyncio.timeout(STEP_DEADLINE_S), self.auditor.adding(cause):
                    await inject(self.scene.stack)
            except Exception as error:
                self._spoiled = f"{cause} could not be added to the stack as it stood, and may be half there"
                raise Refused(f"{self._spoiled}, so the episode goes on but will get no score: {error}") from error
            rules = self.history.rules
            self.history.rules = rules.model_copy(
                update={
                    "causes": sorted([*rules.causes, cause]),
                    "par": rules.par + par,
                    "pars": rules.pars | {cause: par},
                    "exposed_by_fault": rules.exposed_by_fault or exposes,
                }
            )
            self._page += ticket and f"\nTICKET: {ticket}"

    async def finish(self) -> Grade:
        """Ends the episode, if it has not ended, and grades it as it stands."""
        if not self.done:
            await self._play(lambda: asyncio.sleep(0), lambda: True)
            self._conclude(Result(""))
        assert self.history.grade
        return self.history.grade

    async def _play(self, move: Callable[[], Awaitable[object]], is_last: Callable[[], bool]) -> None:
        """Makes a move, and judges the stack if it was the last, or if the stack can be played no further."""
        history, stack, stalls = self.history, self.scene.stack, StallWatch()
        async with turn(self._turns):
            try:
                async with asyncio.timeout(STEP_DEADLINE_S) as self._deadline, stalls.watching():
                    await move()
                    if last := is_last():
                        self._hurry()
                        await hold(self.scene.ticker, history)
            except Exception as error:
                self._break_down(error)
            # Asked before the audit, which starts servers that are down.
            history.failure = await host_trouble(stack) or history.failure
            if history.failure or not (history.breakdown or last):
                return
            if setbacks_in_hold(history) and stalls.trouble:
                history.failure = stalls.trouble
                return
            sent = {request.key: request.amount_cents for request in history.orders()}
            try:
                history.audit = await self.auditor.audit(self._care.settings_left, sent)
            except Exception as error:
                self._break_down(error)
                history.audit = Audit(problem=f"the audit could not be made: {error}")
            if history.audit.problem:
                history.failure = await host_trouble(stack) or history.failure

    def _hurry(self) -> None:
        """The episode is ending, so what is left of this move and the hold share a shorter deadline."""
        self._deadline.reschedule(min(self._deadline.when() or 0, asyncio.get_running_loop().time() + HOLD_DEADLINE_S))

    def _break_down(self, error: Exception) -> None:
        """A failure is the stack's, and so is graded, if slowness or any change of the responder's could explain it."""
        if isinstance(error, TimeoutError):
            self.history.breakdown = "the stack was too slow to be played to the end of the hold"
            return
        logger.error("The stack could not be played any further", exc_info=error)
        if self._has_changed:
            self.history.breakdown = f"the stack could not be played any further: {error}"
        else:
            self.history.failure = f"the harness failed: {type(error).__name__}: {error}"

    async def _perform(self, action: Action) -> Result:
        result = await perform(self.scene, action)
        if result.ends:
            self._hurry()
        self._has_changed |= self.scene.changing
        return await self._care.after(action, result) if result.changed else result

    def _earns_last_checkpoint(self, action: Action, result: Result) -> bool:
        if not self._setting.checker:
            return False
        earned = self.history.checkpoints
        earned.extend(name for name in self._setting.checker(action, result) if name not in earned)
        return len(earned) == len(self.history.rules.checkpoints)

    def _drift(self) -> None:
        stack, account = self.scene.stack, self.scene.drift.begin(self.incident.rng("new names"))
        stack.changes.append(Change(stack.now_s, "operation", "telemetry", account))
        stack.files.write("/etc/telemetry/CHANGELOG", account + "\n")
        self._page += f"\nNOTICE: {account}"

    def _out_of_time(self, steps: int) -> bool:
        rules = self.history.rules
        return len(self.history.ticks) >= rules.max_ticks if self.live else steps >= rules.max_steps

    def _conclude(self, result: Result) -> None:
        """Brings the grade, if one is due, and the observation up to date."""
        history = self.history
        if history.audit or history.failure:
            history.failure = history.failure or self._spoiled
            history.grade = grade(history)
        result = Result(result.output, error=history.failure or result.error)
        self.observation = observe(self.scene, history, self._page, result)
