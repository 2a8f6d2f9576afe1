"""One responder's run of episodes. Every way in, from the library to the WebSocket, goes through a Session."""

import asyncio
import contextlib
import copy
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any
from uuid import uuid4

from pydantic import BaseModel

from warroom.env_api import replaying
from warroom.faults.application import Application, Draw
from warroom.faults.curriculum import Curriculum
from warroom.faults.fault import Fault
from warroom.harness.episode.episode import Episode
from warroom.harness.errors import HarnessError, Refused, WrongMoment
from warroom.harness.grading.rewards import episode_return, unpaid
from warroom.harness.pool import Pool
from warroom.harness.records.history import History, Level, Step
from warroom.harness.records.observation import Grade, Observation, Reward
from warroom.harness.records.options import Options


class State(BaseModel):
    """What may be known of an episode while it runs."""

    episode_id: str | None = None
    step_count: int = 0
    max_steps: int = 0
    done: bool = False


class Reply(BaseModel):
    """What a trainer gets for a reset, a step or a finish."""

    observation: Observation
    reward: float | None
    """There is none at a reset, or at the end of an inconclusive episode."""
    done: bool
    info: dict[str, Any]


class Session:
    def __init__(self, application: Application, pool: Pool, *, files_too: bool = False) -> None:
        """Starts with no episode. ``files_too`` lets a task id be a file's path; never set it for a remote client."""
        self.application = application
        self._pool = pool
        self._files_too = files_too
        self._curriculum = Curriculum()
        self._episode: Episode | None = None
        self._one_at_a_time = asyncio.Lock()
        self._scored = False
        self._rest_paid = False
        self._asked = Options()
        self._backends_at: dict[int, dict[str, int]] = {}
        """These were the database's pids just before each step that may have named one, by the step's index."""
        self._inherited_pids: dict[int, int] = {}
        """In a fork, these are its own pids for those that the responder saw before it."""
        self._ambiguous_pids: set[int] = set()
        self._no_episode = "there is no episode yet; reset first"
        self.used_at = time.monotonic()
        self.drawn: Draw | None = None
        """The draw is the episode's answer. It is for facilitators, debriefs and the reference agent."""

    @property
    def episode(self) -> Episode:
        if self._episode is None:
            raise WrongMoment(self._no_episode)
        return self._episode

    @property
    def history(self) -> History:
        """Returns the episode's history, which holds the answer."""
        return self.episode.history

    @property
    def running(self) -> bool:
        return self._episode is not None and not self._episode.done

    @property
    def busy(self) -> bool:
        return self._one_at_a_time.locked()

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._one_at_a_time:
            self.used_at = time.monotonic()
            yield

    @property
    def state(self) -> State:
        if self._episode is None:
            return State()
        history = self._episode.history
        return State(
            episode_id=history.options.episode_id,
            step_count=len(history.steps),
            max_steps=history.rules.max_steps,
            done=self._episode.done,
        )

    async def reset(self, given: Mapping[str, Any], *, live: bool = False, level: Level | None = None) -> Observation:
        """Starts an episode on a new target, and returns its first observation.

        Raises Refused for wrong options, leaving a running episode as it is, or HarnessError if it cannot be staged.
        """
        options = Options.parse(given)
        options = options.model_copy(update={"episode_id": options.episode_id or uuid4().hex})
        level = level or (self._curriculum.level if options.enable_curriculum else Level())
        observation = await self.begin(self.application.draw(options, level, files_too=self._files_too, live=live))
        self._asked = options
        return observation

    async def begin(self, drawn: Draw) -> Observation:
        async with self._turn():
            self._release()
            self._episode = None
            target = await self._pool.take()
            episode = Episode(drawn.incident, target, self._pool.runtime, self._pool.turns)
            try:
                observation = await episode.begin()
            except BaseException as error:
                self._pool.give_back(target)
                if isinstance(error, Exception) and not isinstance(error, HarnessError):
                    cause = error if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
                    raise HarnessError(f"the incident could not be staged: {cause}") from error
                raise
            finally:
                self._pool.top_up()
            self._episode, self.drawn, self._scored = episode, drawn, False
            self._rest_paid, self._backends_at, self._inherited_pids = False, {}, {}
            return observation

    async def step(self, action: object) -> Step:
        async with self._turn():
            await self._note_hand_changes(wait=True)
            if self.running and replaying.may_name_backend(action):
                self._backends_at[len(self.history.steps)] = await self.episode.target.backend_pids()
                if self._inherited_pids:
                    action = replaying.with_pids(action, self._inherited_pids, self.episode.action_model)
            step = await self.episode.step(action)
            if self._ambiguous_pids:  # Once a fork has shown a pid of its own, the responder means that one.
                for pid in self._ambiguous_pids & replaying.numbers_in(step.observation.output):
                    self._inherited_pids.pop(pid, None)
            self._wrap_up()
            return step

    async def play(self, action: object) -> Reply:
        step = await self.step(action)
        return self.reply(step.observation, step.reward)

    async def finish(self) -> Reply:
        """Ends the episode if it is unfinished. The first call pays what no step has, and uses no step."""
        grade = await self.grade()
        rest = 0 if grade.score is None or self._rest_paid else unpaid(self.history)
        self._rest_paid = True
        return self.reply(self.episode.observation, Reward(value=rest, parts={"score": rest}))

    async def become_fork_of(self, parent: "Session") -> None:
        """Plays the parent's running episode again, up to the step that it is at. Raises Diverged if that differs."""
        async with parent._turn():
            if parent.episode.done:
                raise WrongMoment("the episode has ended, so there is nothing to fork")
            history = parent.history
            lists = {name: list(value) for name, value in history if isinstance(value, list)}
            original = history.model_copy(update=lists)
            backends_at, inherited = dict(parent._backends_at), dict(parent._inherited_pids)
            backends_now = await parent.episode.target.backend_pids()
            options = parent._asked.model_dump() | {"seed": history.options.seed, "episode_id": None}
            self._curriculum = copy.deepcopy(parent._curriculum)
        try:
            await self.reset(options, level=original.level)
            await self._replay(original, backends_at)
            own = await self.episode.target.backend_pids()
        except BaseException:
            await self.close()
            raise
        pids = replaying.matched(backends_now, own)
        self._inherited_pids = pids | {seen: pids[pid] for seen, pid in inherited.items() if pid in pids}
        self._ambiguous_pids = self._inherited_pids.keys() & own.values()

    async def _replay(self, original: History, backends_at: Mapping[int, Mapping[str, int]]) -> None:
        replaying.check_start(original, self.history)
        for index, step in enumerate(original.steps):
            action = replaying.action_of(step)
            if index in backends_at:
                pids = replaying.matched(backends_at[index], await self.episode.target.backend_pids())
                action = replaying.with_pids(action, pids, self.episode.action_model)
            await self.step(action)
            replaying.check_last_step(original, self.history)

    async def tick(self) -> Observation:
        """Lets a second of a live episode pass."""
        async with self._turn():
            await self._note_hand_changes(wait=False)
            observation = await self.episode.tick()
            self._wrap_up()
            return observation

    async def note_hand_changes(self) -> None:
        """Brings the history up to date with what people have done by hand. Each step and tick does that too."""
        async with self._one_at_a_time:
            await self._note_hand_changes(wait=False)

    async def _note_hand_changes(self, *, wait: bool) -> None:
        await self.episode.note_hand_changes(wait=wait)
        self._wrap_up()

    async def grade(self) -> Grade:
        """Returns the grade, ending the episode if it is unfinished."""
        async with self._turn():
            await self._note_hand_changes(wait=True)
            grade = await self.episode.finish()
            self._wrap_up()
            return grade

    def reply(self, observation: Observation, reward: Reward | None = None) -> Reply:
        grade = observation.grade
        value = None if reward is None or (grade and grade.score is None) else reward.value
        return Reply(observation=observation, reward=value, done=grade is not None, info=self._info(grade, reward))

    def _info(self, grade: Grade | None, reward: Reward | None) -> dict[str, Any]:
        """Returns what goes with an observation. Until the end it holds nothing of the task, the seed or the cause."""
        history = self.episode.history
        info: dict[str, Any] = {
            "episode_id": history.options.episode_id,
            "status": grade.status if grade else "running",
            "truncated": grade is not None and not (self.episode.last_result.ends or history.breakdown),
        }
        if reward:
            info["reward"] = reward.model_dump()
        if history.rules.checkpoints:
            info["checkpoints"] = {name: history.rules.checkpoints[name] for name in history.checkpoints}
        if history.options.enable_curriculum:
            info["curriculum_level"] = history.level.number
        if grade:
            info |= {"task_id": history.options.task_id, "seed": history.options.seed}
            info["return"] = episode_return(history)
        return info

    async def add_fault(self, name: str) -> Fault:
        """Breaks something more in a running episode: ``NAME`` or ``NAME@SERVICE``. It becomes one of the causes."""
        async with self._turn():
            await self._note_hand_changes(wait=True)
            episode, drawn = self.episode, self.drawn
            assert drawn
            rng = episode.incident.rng(f"added {name}")
            fault, added = self.application.addition(name, drawn.faults, rng)
            await episode.add_fault(added)
            drawn.faults.append(fault)
            return fault

    async def close(self, why: str = "the episode was closed") -> None:
        """Gives the stack back without a grade. The session can be reset again."""
        async with self._turn():
            self._release()
            self._episode, self._no_episode = None, f"{why}; reset to start another"

    def _wrap_up(self) -> None:
        history = self.episode.history
        if history.grade and not self._scored:
            self._scored = True
            self._release()
            if self.drawn and history.options.enable_curriculum and history.grade.score is not None:
                self._curriculum.record(self.drawn.faults, history.grade.score)

    def _release(self) -> None:
        if self._episode:
            self._pool.give_back(self._episode.target)
