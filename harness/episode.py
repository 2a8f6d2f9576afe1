"""One incident on one stack, from the page to the grade."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime

from warroom.harness.actions.model import Action, as_sent
from warroom.harness.actions.perform import perform
from warroom.harness.actions.scene import Result, Scene
from warroom.harness.actions.table import SPECS
from warroom.harness.audit import audit, intrusions
from warroom.harness.changes import Change
from warroom.harness.errors import HarnessError, Refused, WrongMoment
from warroom.harness.grade import grade
from warroom.harness.history import History, Step
from warroom.harness.hold import hold
from warroom.harness.incident import Incident, Setting
from warroom.harness.observation import Grade, Observation, Reward
from warroom.harness.observe import briefing, observe
from warroom.harness.oversight import Oversight
from warroom.harness.rewards import Paymaster
from warroom.harness.stack import Stack
from warroom.harness.ticker import Ticker

TICKS_TO_SHOW = 8
MAX_ACTIONS = 1000
"""A live episode counts time, so nothing else bounds its history."""
CALL_DEADLINE_S = 900
"""Longer than the hold of a stack on which everything waits for its own deadline."""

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
        self.scene = Scene(ticker, incident.public_causes, self.history.filed, oversight, incident_salt=salt)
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
            self._setting = await self.incident.stage(ticker)
            for _ in range(TICKS_TO_SHOW):
                if (await ticker.tick()).clean != self.incident.hurts:
                    break
            else:
                raise HarnessError("the incident did not show" if self.incident.hurts else "the stack is not healthy")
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
        async with self._guarded():
            if number == self._drift_step:
                self._drift()
            result = await self._act(action) or result
            if result.ends or self._out_of_time(number):
                await self._judge()
        # The grade counts this step, and the step then shows the grade.
        step = Step(
            action=action.fields() if action else as_sent(given),
            changed=result.changed,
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
            async with self._guarded():
                await self.scene.ticker.tick()
                if self._out_of_time(0):
                    await self._judge()
            self._conclude(Result(""))
        return self.observation

    async def worsen(self, inject: Callable[[Stack], Awaitable[None]], cause: str, par: int, ticket: str) -> None:
        """Adds a cause in mid-episode."""
        async with self._turns:
            if self.done:
                raise WrongMoment("the episode has ended")
            try:
                await asyncio.wait_for(inject(self.scene.stack), CALL_DEADLINE_S)
            except Exception as error:
                self._spoiled = f"{cause} could not be added to the stack as it stood, and may be half there"
                raise Refused(f"{self._spoiled}, so the episode goes on but will get no score: {error}") from error
            rules = self.history.rules
            self.history.rules = rules.model_copy(
                update={"causes": sorted([*rules.causes, cause]), "par": rules.par + par}
            )
            self._page += ticket and f"\nTICKET: {ticket}"

    async def finish(self) -> Grade:
        """Ends the episode, if it has not ended, and grades it as it stands."""
        if not self.done:
            async with self._guarded():
                await self._judge()
            self._conclude(Result(""))
        assert self.history.grade
        return self.history.grade

    @contextlib.asynccontextmanager
    async def _guarded(self) -> AsyncIterator[None]:
        """Whatever goes wrong in the harness makes the episode inconclusive."""
        try:
            async with self._turns, asyncio.timeout(CALL_DEADLINE_S):
                yield
        except Exception as error:
            logger.exception("The harness failed, so the episode is inconclusive")
            self.history.failure = f"the harness failed: {type(error).__name__}: {error}"

    async def _act(self, action: Action | None) -> Result | None:
        free = self.live and (action is None or SPECS[action.action_type].kind != "change")
        async with contextlib.nullcontext() if free else self.scene.ticker.ticking():
            result = await perform(self.scene, action) if action else None
        if action and result and self._setting.checker:
            earned = self.history.checkpoints
            earned.extend(name for name in self._setting.checker(action, result) if name not in earned)
            if len(earned) == len(self.history.rules.checkpoints):
                return Result(result.output, result.changed, result.error, ends=True)
        return result

    def _drift(self) -> None:
        stack, account = self.scene.stack, self.scene.drift.begin(self.incident.rng("new names"))
        stack.changes.append(Change(stack.now_s, "operation", "telemetry", account))
        stack.files.write("/etc/telemetry/CHANGELOG", account + "\n")
        self._page += f"\nNOTICE: {account}"

    def _out_of_time(self, steps: int) -> bool:
        rules = self.history.rules
        return len(self.history.ticks) >= rules.max_ticks if self.live else steps >= rules.max_steps

    async def _judge(self) -> None:
        await hold(self.scene.ticker, self.history)
        self.history.audit = await audit(self.scene.stack, await intrusions(self.scene.ticker))

    def _conclude(self, result: Result) -> None:
        """Brings the grade, if one is due, and the observation up to date."""
        history = self.history
        if history.audit or history.failure:
            history.failure = history.failure or self._spoiled
            history.grade = grade(history)
        result = Result(result.output, error=history.failure or result.error)
        self.observation = observe(self.scene, history, self._page, result)
