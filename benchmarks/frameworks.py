"""Runs Harbor, verifiers or Inspect on Warroom. Each is installed apart, so give the path of its program.

frameworks.py harbor PATH/harbor [IMAGE]
frameworks.py verifiers PATH/vf-run
frameworks.py inspect PATH/inspect
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomlkit
from rig import WARROOM, server

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY))

from tests.support.model_server import completion, model_server  # noqa: E402

SHOWN = ("rewards", "metrics", "stop_condition")
TASK = "fault:cache_down"
TRIES = ("restart cache", "done instance:cache", "give-up")
"""The mock model says these in turn, so it solves its first episode and gives the second up."""
USAGE = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
ABOUT = {"id": "mock", "object": "chat.completion", "created": 0, "model": "mock", "usage": USAGE}


def whole(line: str) -> dict[str, object]:
    return completion(line) | ABOUT


def streamed(line: str) -> tuple[int, bytes, dict[str, str]]:
    """Returns a reply in the form that the verifiers task set asks for, as one event of a stream."""
    choice = {
        "index": 0,
        "delta": {"role": "assistant", "content": f"<command>{line}</command>"},
        "finish_reason": "stop",
    }
    chunk = ABOUT | {"object": "chat.completion.chunk", "choices": [choice]}
    return 200, f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode(), {"Content-Type": "text/event-stream"}


@contextlib.contextmanager
def mock_model(replies: Iterable[object]) -> Iterator[str]:
    os.environ["OPENAI_API_KEY"] = "mock"
    with model_server("mock") as model:
        model.replies = list(replies)
        yield model.url


def harbor(program: str, image: str = "warroom") -> None:
    subprocess.run([WARROOM, "export", "harbor", "--limit", "5", "--image", image, "--out", "tasks"], check=True)
    for agent in ("oracle", "nop"):
        line = [program, "run", "--path", "tasks", "--agent", agent, "--n-concurrent", "2", "--job-name", agent]
        subprocess.run(line, env=os.environ | {"HARBOR_TELEMETRY": "0"}, check=True, stdout=sys.stderr)
        for path in sorted(Path("jobs", agent).glob("*/result.json")):
            trial = json.loads(path.read_text())
            print(agent, trial["task_name"], trial["verifier_result"] or trial["exception_info"], flush=True)


def verifiers(program: str) -> None:
    """Plays three episodes at a server that has room for one. In the third, the model's server fails."""
    with server("--max-sessions", "1") as (url, _), mock_model([*map(streamed, TRIES), 400]) as model:
        config = tomllib.loads((REPOSITORY / "examples/verifiers/eval.toml").read_text())
        config["client"]["base_url"] = model
        config["env"]["taskset"] |= {"url": url, "tasks": [TASK], "count": 3}
        Path("eval.toml").write_text(tomlkit.dumps(config))
        subprocess.run([program, "@", "eval.toml", "--output-dir", "out"])
    for path in Path("out").rglob("*.jsonl"):
        for episode in map(json.loads, path.read_text().splitlines()):
            print(*({name: trace.get(name) for name in SHOWN} for trace in episode["traces"]), episode.get("errors"))


def inspect(program: str) -> None:
    with mock_model(map(whole, TRIES)) as model:
        line = [program, "eval", f"{REPOSITORY}/examples/inspect_task.py@incidents", "--model", "openai/mock"]
        line += ["--model-base-url", model, "-M", "responses_api=false", "--max-samples", "1", "--display", "plain"]
        subprocess.run([*line, "-T", f"task_id={TASK}", "-T", "count=1", "-T", "repeats=2"], check=True)


def main(framework: str, program: str, *more: str) -> None:
    program = os.path.abspath(program)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        {"harbor": harbor, "verifiers": verifiers, "inspect": inspect}[framework](program, *more)


if __name__ == "__main__":
    main(*sys.argv[1:])
