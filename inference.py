"""Runs the llm agent on the six war-room tasks. It reads its settings from the environment and from .env.

It needs MODEL_NAME, and one of: HF_TOKEN, for Hugging Face; OPENAI_API_KEY, for OpenAI; or API_BASE_URL, with
LLM_API_KEY if that server needs a key.
"""

import argparse
import sys
from pathlib import Path

from warroom.agents.clients import HttpClient, LocalClient
from warroom.agents.roster import MODELS, find_agent
from warroom.agents.transcript import play_aloud
from warroom.command import command, complain
from warroom.faults.tasks import WAR_ROOM_TASKS
from warroom.harness.errors import HarnessError
from warroom.harness.records.options import Options
from warroom.harness.runtimes.choice import RUNTIMES


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=WAR_ROOM_TASKS, help="default: the six war-room tasks")
    parser.add_argument("--agent", choices=MODELS, default="llm", help="llm-console suits a model without tool calls")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log-format", choices=("line", "json"), default="line")
    parser.add_argument("--runtime", choices=RUNTIMES, default="local")
    parser.add_argument("--url", help="play at this server")
    parser.add_argument("--out", type=Path, default=Path("runs"), help="the folder for the histories")
    given = parser.parse_args()

    agent, failed = find_agent(given.agent), False
    for task in given.tasks:
        client = HttpClient(given.url) if given.url else LocalClient(given.runtime)
        options = Options.parse({"task_id": task, "seed": given.seed})
        try:
            failure = play_aloud(agent, client, options, given.log_format == "json", given.out)[0].history.failure
        except HarnessError as error:
            failure = str(error)
        if failure:
            complain(f"{task}: {failure}")
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    with command():
        sys.exit(main())
