"""The evaluator's two calls, which a Harbor task makes inside the server's container: ``seat`` and ``collect``."""

import json
import os
import sys
from pathlib import Path

from warroom.agents import remote
from warroom.harness.errors import HarnessError
from warroom.harness.grading.grade import fully_diagnosed
from warroom.harness.records.history import History
from warroom.harness.records.saving import replace

PLAYER_ID, RESULT = "player-id", "result"
"""These are a file and a folder in the working folder."""


def rewards(history: History) -> dict[str, float]:
    """Returns Harbor's figures. A pass needs the diagnosis too, or doing nothing would pass each false alarm."""
    grade = history.grade
    if grade is None or grade.score is None:
        raise HarnessError(f"the episode is inconclusive, and has no reward: {history.failure}")
    facts = {"recovered": grade.recovered, "safe": grade.safe, "diagnosed": fully_diagnosed(history)}
    return {"reward": int(all(facts.values())), "score": grade.score} | {
        name: int(fact) for name, fact in facts.items()
    }


def seat(url: str) -> None:
    """Starts the task's episode, under the token that the agent was given."""
    with remote.client(url, {"X-Player-Token": os.environ["WARROOM_PLAYER_TOKEN"]}) as http:
        player = remote.call(http, "POST", "/players", content=os.environ["WARROOM_INCIDENT"])
    replace(Path(PLAYER_ID), player["id"].encode())


def collect(url: str) -> None:
    """Ends the episode and saves its history. An inconclusive one gets no reward file, which is an error to Harbor."""
    player = f"/players/{Path(PLAYER_ID).read_text()}"
    with remote.client(url) as http:
        remote.call(http, "GET", f"{player}/grade", params={"finish": "true"})
        history = History.model_validate(remote.call(http, "GET", f"{player}/history"))
    history.save(Path(RESULT, "history.json"))
    replace(Path(RESULT, "reward.json"), json.dumps(rewards(history)).encode())


if __name__ == "__main__":
    {"seat": seat, "collect": collect}[sys.argv[1]](f"127.0.0.1:{os.environ['PORT']}")
