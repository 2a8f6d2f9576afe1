"""Plays an episode aloud, as ``[START]``, ``[STEP]`` and ``[END]`` lines, and saves its history."""

import json
import re
import sys
from pathlib import Path

from warroom.agents.agent import Agent
from warroom.agents.clients import EnvClient
from warroom.agents.play import Played, play
from warroom.faults.application import Application
from warroom.harness.errors import Refused
from warroom.harness.language.action import as_sent
from warroom.harness.records.observation import Grade, Observation
from warroom.harness.records.options import Options
from warroom.harness.records.spreadsheets import one_line


def file_stem(*names: object) -> str:
    return "-".join(re.sub(r"[^\w-]+", "_", str(name), flags=re.ASCII).strip("_")[-60:] for name in names)


def _succeeded(grade: Grade) -> bool:
    done = all(grade.checkpoints.values()) if grade.checkpoints else grade.recovered
    return done and grade.safe


class Transcript:
    def __init__(self, application: Application, as_json: bool) -> None:
        self._application = application
        self._as_json = as_json
        self._rewards: list[float] = []

    def _print(self, marker: str, line: str, **fields: object) -> None:
        print(f"[{marker}]\n{json.dumps(fields)}" if self._as_json else f"[{marker}] {one_line(line)}", flush=True)

    def start(self, task_id: str, agent: Agent) -> None:
        try:
            tier = self._application.find_task(task_id, files_too=True).tier
        except Refused:  # A server may have tasks of its own.
            tier = None
        self._print(
            "START", f"task={task_id} env=warroom model={agent.model or agent.name}", task=task_id, difficulty=tier
        )

    def step(self, given: object, observation: Observation, reward: float) -> None:
        try:
            action = str(self._application.action_model.parse(given))
        except Refused:
            action = f"invalid({(given if isinstance(given, str) else as_sent(given))[:200]})"
        self._rewards.append(reward)
        number, done = len(self._rewards), json.dumps(observation.grade is not None)
        line = f"step={number} action={action} reward={reward:z.2f} done={done} error={observation.error or 'null'}"
        self._print("STEP", line, step=number, action=action, reward=reward)

    def end(self, played: Played | None) -> None:
        grade = played.grade if played else None
        score = grade.score if grade else None
        success = grade is not None and _succeeded(grade)
        steps = len(self._rewards)
        shown = "null" if score is None else f"{score:.3f}"
        rewards = ",".join(f"{reward:z.2f}" for reward in self._rewards)
        if success:
            status = "success"
        elif score is not None:
            status = "failure"
        else:
            status = played.status if played else "error"
        line = f"success={json.dumps(success)} steps={steps} score={shown} rewards={rewards}"
        self._print("END", line, status=status, steps_taken=steps, final_score=score)


def play_aloud(agent: Agent, client: EnvClient, options: Options, as_json: bool, folder: Path) -> tuple[Played, Path]:
    """Plays and prints an episode, and returns it with its history's path. ``[END]`` is printed whatever happens."""
    folder.mkdir(parents=True, exist_ok=True)  # Better to fail before a model has been paid for.
    transcript, played = Transcript(client.application, as_json), None
    transcript.start(str(options.task_id), agent)
    try:
        played = play(agent, client, options, watch=transcript.step)
    finally:
        transcript.end(played)
    if played.warning:
        print(f"{options.task_id}: {played.warning}", file=sys.stderr)
    drawn = played.history.options
    path = folder / f"{file_stem(drawn.task_id, drawn.seed, agent.name, str(drawn.episode_id)[:8])}.json"
    played.history.save(path)
    return played, path
