"""Incidents at a Warroom server, as a task set for verifiers.

It speaks plain HTTP and imports nothing of Warroom, since the two need different versions of ``mcp``.
"""

import asyncio
import os
import re
from collections.abc import Iterator
from typing import Any

import httpx
import verifiers.v1 as vf
from pydantic import Field

__all__ = ["IncidentEnv", "IncidentTaskset"]

FORM = "End each reply with that one command, between <command> and </command>."
NO_COMMAND = {"action_type": "(no <command> in the reply)"}
"""The server refuses this, which costs a step as any wrong action does."""


class IncidentConfig(vf.TasksetConfig):
    url: str = "http://127.0.0.1:7860"
    tasks: list[str] = Field(["easy"], min_length=1)
    first_seed: int = 0
    count: int = 10
    """Each task is played on this many seeds."""
    split: str = "all"


class IncidentData(vf.TaskData):
    url: str
    options: dict[str, Any]


class IncidentTask(vf.Task[IncidentData]):
    pass


class IncidentTaskset(vf.Taskset[IncidentTask, IncidentConfig]):
    def load(self) -> Iterator[IncidentTask]:
        config = self.config
        for seed in range(config.first_seed, config.first_seed + config.count):
            for task_id in config.tasks:
                options = {"task_id": task_id, "seed": seed, "split": config.split}
                yield IncidentTask(IncidentData(name=f"{task_id}#{seed}", url=config.url, options=options), config.task)


class IncidentEnvConfig(vf.EnvConfig):
    player: vf.AgentConfig = vf.AgentConfig()
    wait_s: float = 3600
    """A rollout waits this long for a place at a full server."""


def _content(answer: httpx.Response) -> Any:
    if not answer.is_success:
        raise RuntimeError(f"Warroom answered {answer.status_code}: {answer.text[:500]}")
    return answer.json()


def _action_in(reply: str) -> object:
    commands = re.findall(r"(?s)<command>((?:(?!<command>).)*?)</command>", reply.rpartition("</think>")[2])
    return commands[-1].strip()[:10_000] if commands else NO_COMMAND


class IncidentEnv(vf.Env[IncidentEnvConfig]):
    async def run(self, task: IncidentTask, agents: Any) -> None:
        token = {"Authorization": f"Bearer {value}"} if (value := os.environ.get("WARROOM_TOKEN")) else {}
        async with httpx.AsyncClient(base_url=task.data.url, headers=token, timeout=600) as http:
            player = await self._seat(http, task.data.options)
            try:
                async with agents.player.interaction(task) as interaction:
                    await self._play(http, {"Authorization": f"Bearer {player['token']}"}, interaction)
                    grade = _content(await http.get(f"/players/{player['id']}/grade", params={"finish": "true"}))
                    if grade["score"] is None:  # The trace then has an error and no reward, so a trainer drops it.
                        raise RuntimeError(grade["reasons"][0])
            finally:
                await http.delete(f"/players/{player['id']}")
        if (trace := interaction.trace).ok:  # A failure of the model's server says nothing of the model.
            trace.record_reward("score", grade["score"])
            trace.record_metrics({"solved": grade["recovered"] and grade["safe"], "steps": grade["steps"]})

    async def _seat(self, http: httpx.AsyncClient, options: dict[str, Any]) -> Any:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.config.wait_s
        while (answer := await http.post("/players", json=options)).status_code == 503 and loop.time() < deadline:
            await asyncio.sleep(1)
        return _content(answer)

    async def _play(self, http: httpx.AsyncClient, as_player: dict[str, str], interaction: Any) -> None:
        page = _content(await http.get("/play", headers=as_player))
        text = f"{page['rules']}\n\n{FORM}\n\n{page['text']}"
        while not (segment := await interaction.turn(text)).terminated:
            answer = await http.post("/play/step", json={"action": _action_in(segment.last_reply)}, headers=as_player)
            if answer.status_code == 409 or _content(answer)["done"]:  # A long silence ends an episode too.
                return
            text = answer.json()["text"]
