"""Writes a suite as Harbor tasks. The stack and the grader run in a sidecar, and the agent gets only a client."""

import json
import re
import secrets
import shlex
from collections.abc import Iterator
from pathlib import Path

import tomlkit
import yaml

from warroom.agents.clients import LocalClient
from warroom.agents.evaluation.suites import Suite
from warroom.agents.harbor import sidecar
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.env_api import as_text, player_client
from warroom.faults.shop import SHOP
from warroom.harness.errors import Refused
from warroom.harness.language.console import line_of
from warroom.harness.records.history import History
from warroom.harness.records.options import Options
from warroom.harness.records.saving import append

INDEX = "index.csv"
BASE_IMAGE = "python:3.11-slim-bookworm"
SERVICE, PORT, WORKING_FOLDER = "warroom", 8000, "/tmp"
URL, RESULT = f"http://{SERVICE}:{PORT}", f"{WORKING_FOLDER}/{sidecar.RESULT}"
AGENT_DEADLINE_S = 3600
IDLE_LIMIT_S = 7 * 24 * 3600
"""Harbor's own deadlines end an episode, and installing an agent may take long."""
INSTRUCTION = f"""{as_text.role_prompt(SHOP.topology)}

The stack is on another machine. You reach it only through the command `warroom-play`.

- `warroom-play` prints the commands, the rules and the page. It uses no step, so start with it.
- `warroom-play 'LINE'` runs one command, such as `warroom-play 'logs gateway'`, and uses one step.
- `warroom-play 'done PLACE...'` declares the stack healthy, and ends the episode. Name no place for a false alarm.
"""


def _compose(image: str, options: Options) -> dict[str, object]:
    token = secrets.token_hex(32)
    server = {
        "image": image,
        "command": ["warroom", "up", "--host", "0.0.0.0", "--max-sessions", "1"],
        "working_dir": WORKING_FOLDER,
        "init": True,
        "shm_size": "1gb",
        "environment": {
            "PORT": str(PORT),
            "WARROOM_TOKEN": secrets.token_hex(32),
            "WARROOM_IDLE_S": str(IDLE_LIMIT_S),
            "WARROOM_PLAYER_TOKEN": token,
            "WARROOM_INCIDENT": options.model_dump_json(exclude_defaults=True),
        },
        "healthcheck": {
            "test": f"test -f {sidecar.PLAYER_ID} || python -m {sidecar.__name__} seat",
            "interval": "10s",
            "timeout": "180s",
            "retries": 30,
        },
    }
    agents_side = {
        "environment": {"WARROOM_URL": URL, "WARROOM_PLAYER_TOKEN": token},
        "depends_on": {SERVICE: {"condition": "service_healthy"}},
        "init": True,
    }
    return {"services": {"main": agents_side, SERVICE: server}}


def _task(name: str, suite: Suite) -> dict[str, object]:
    collect = {"service": SERVICE, "command": f"python -m {sidecar.__name__} collect", "timeout_sec": 300}
    return {
        "schema_version": "1.4",
        "task": {"name": f"warroom/{name}", "description": "Repair a live incident on a payments stack."},
        "metadata": {"suite": suite.id},
        "artifacts": [{"source": RESULT, "service": SERVICE}],
        "agent": {"timeout_sec": AGENT_DEADLINE_S},
        "verifier": {"environment_mode": "separate", "collect": [collect]},
    }


def _files(name: str, suite: Suite, image: str, options: Options, solved: History) -> dict[str, str]:
    steps = [shlex.join(["warroom-play", line_of(step.action)]) for step in solved.steps]
    return {
        "instruction.md": INSTRUCTION,
        "task.toml": tomlkit.dumps(_task(name, suite)),
        "environment/Dockerfile": f"FROM {BASE_IMAGE}\nCOPY warroom-play /usr/local/bin/\nWORKDIR /app\n",
        "environment/warroom-play": Path(player_client.__file__).read_text(encoding="utf-8"),
        "environment/docker-compose.yaml": yaml.safe_dump(_compose(image, options), sort_keys=False),
        "solution/solve.sh": "\n".join(["#!/bin/sh", "set -e", *steps, ""]),
        "tests/Dockerfile": f"FROM {BASE_IMAGE}\nCOPY test.sh /tests/\n",
        "tests/test.sh": f"#!/bin/sh\ncp {RESULT}/reward.json /logs/verifier/\n",
    }


def export(suite: Suite, out: Path, image: str, limit: int | None = None) -> Iterator[str]:
    """Writes a task for each incident, and yields a line about it. Its solution is what ``reference`` does there."""
    if not re.fullmatch(r"\w[\w.:/@-]*", image, re.ASCII):
        raise Refused(f"{json.dumps(image[:100])} is no image's name")
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        raise Refused(f"{out} is not empty; choose another --out")
    append(out / INDEX, b"name,task,seed\n")
    for task_id, seed in suite.incidents()[:limit]:
        options, name = Options(task_id=task_id, seed=seed), f"incident-{secrets.token_hex(6)}"
        solved = play(find_agent("reference"), LocalClient("local"), options).history
        passes = sidecar.rewards(solved)["reward"]
        for place, text in _files(name, suite, image, options, solved).items():
            path = out / name / place
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            if text.startswith("#!"):
                path.chmod(0o755)
        append(out / INDEX, f"{name},{task_id},{seed}\n".encode())
        yield name if passes else f"{name}: its solution does not pass, since reference did not"
