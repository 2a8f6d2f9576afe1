"""Runs an agent in a process of its own, so that its episode can still be graded after it hangs or dies."""

import contextlib
import marshal
import multiprocessing
import multiprocessing.util
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection

import psutil

from warroom.agents.agent import Agent, AgentContext, AgentError, Crashed, Usage
from warroom.agents.play import run_agent
from warroom.faults.application import Application
from warroom.faults.desk import Desk
from warroom.harness.errors import HarnessError, Refused
from warroom.harness.language.action import as_sent
from warroom.harness.records.history import ModelReply
from warroom.harness.records.observation import Observation

START_DEADLINE_S = 600
EXIT_DEADLINE_S = 5
FAILURES = (Crashed, AgentError, HarnessError)


class Killed(HarnessError):
    """The agent's process was probably ended from outside, as when the host is out of memory."""


@contextlib.contextmanager
def sigint_blocked() -> Iterator[None]:
    """Blocks SIGINT. A process started meanwhile inherits that, so Ctrl-C during its imports prints no traceback."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def end_with_parent() -> None:
    """Makes this process end at once on Ctrl-C, or when its parent ends. The supervisor clears its stacks away."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})


def _plain(action: object, application: Application) -> object:
    """Returns the action in built-in types, since the other process cannot import the agent's own."""
    with contextlib.suppress(ValueError):
        return marshal.loads(marshal.dumps(action))  # type: ignore[arg-type]
    try:
        return application.action_model.parse(action).fields()
    except Refused:
        return [as_sent(action)]


def _play_one(link: Connection) -> None:
    application, agent, first, options, level = link.recv()
    usage, failure = Usage(), None
    unsent: list[ModelReply] = []

    def send(kind: str, content: object) -> None:
        link.send((kind, content, usage, unsent))
        unsent.clear()

    def step(action: object) -> Observation:
        send("step", _plain(action, application))
        observation: Observation = link.recv()
        return observation

    link.send("ready")
    try:
        desk = Desk(first, step, application.topology)
        run_agent(agent, AgentContext(application, desk, options, level, usage, unsent))
    except FAILURES as error:
        failure = next(kind for kind in FAILURES if isinstance(error, kind))(str(error))
    sys.stdout.flush()
    send("end", failure)


def _serve(link: Connection) -> None:
    end_with_parent()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            _play_one(link)


class AgentProcess:
    """Plays one episode after another, so that an agent loads its model only once."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._link, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,))
        with theirs, sigint_blocked():
            self._process.start()
        # A process waits for its children when it exits, and this one ends when its link closes.
        multiprocessing.util.Finalize(self, self._link.close, exitpriority=0)

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def play(self, agent: Agent, allowed_s: float, last_try: bool, context: AgentContext) -> None:
        """Plays as the agent would. Only its own time counts against ``allowed_s``, and not the stack's.

        A process that was killed counts as the agent's own crash only on the ``last_try``.
        """
        try:
            self._begin(agent, context)
            failure = self._relay(agent.name, allowed_s, context)
        except (EOFError, ConnectionError):
            self._process.join(EXIT_DEADLINE_S)
            status = self._process.exitcode
            self._kill()
            kind = Killed if status in (-signal.SIGKILL, -signal.SIGTERM) and not last_try else Crashed
            raise kind(f"{agent.name} lost its process, which ended with status {status}") from None
        except BaseException:
            self._kill()
            raise
        if failure:
            raise failure

    def _begin(self, agent: Agent, context: AgentContext) -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            self._link.send((context.application, agent, context.desk.observation, context.options, context.level))
            if self._link.poll(START_DEADLINE_S) and self._link.recv() == "ready":
                return
        raise Killed(f"the process for {agent.name} did not start")

    def _relay(self, name: str, allowed_s: float, context: AgentContext) -> Exception | None:
        """Takes the agent's steps, and returns its failure if it has one."""
        used_s = 0.0
        while True:
            asked_at = time.monotonic()
            if not self._link.poll(max(0, allowed_s - used_s)):
                raise Crashed(f"{name} took longer than --timeout, {allowed_s} s")
            used_s += time.monotonic() - asked_at
            kind, content, usage, replies = self._link.recv()
            vars(context.usage).update(vars(usage))
            context.transcript.extend(replies)
            if kind == "end":
                return content if isinstance(content, Exception) else None
            self._link.send(context.desk.send(content))

    def _kill(self) -> None:
        """Ends the process, and whatever the agent started from it."""
        if self.alive:
            with contextlib.suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        child.kill()
        self._process.kill()
        self._process.join()
