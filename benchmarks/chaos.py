"""Explores an application several times. Says whether the verdicts agree, and what an experiment costs.

python benchmarks/chaos.py FOLDER REPEATS OUT [ARGUMENTS OF warroom chaos]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median

from warroom.agents.experiments.findings import Findings
from warroom.agents.experiments.report import summary
from warroom.harness.targets.compose.project import Project
from warroom.harness.targets.compose.settings import FILE_NAME


def down_and_up_s(folder: Path) -> float:
    """Times the application's own ``down`` and ``up --wait``, under another name and with no published port."""
    name = f"warroom-benchmark-{os.getpid()}"
    os.environ["COMPOSE_PROJECT_NAME"] = name
    spec = Project.read([folder]).spec
    del os.environ["COMPOSE_PROJECT_NAME"]
    for service in spec["services"].values():
        service.pop("ports", None)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(spec, file)
        file.flush()

        def compose(*arguments: str) -> None:
            subprocess.run(["docker", "compose", "-f", file.name, *arguments], check=True, capture_output=True)

        try:
            compose("up", "--wait")
            time.sleep(5)  # A server that is still starting may not stop as it usually does.
            started = time.monotonic()
            compose("down")
            compose("up", "--wait")
            return time.monotonic() - started
        finally:
            compose("down", "--volumes", "--rmi", "local", "--timeout", "0")


def main(folder: Path, repeats: int, out: Path, arguments: list[str]) -> None:
    print(f"{folder.name}, {'with' if (folder / FILE_NAME).exists() else 'without'} {FILE_NAME}")
    verdicts: dict[str, list[str]] = {}
    for number in range(1, repeats + 1):
        started = time.monotonic()
        command = [sys.executable, "-m", "warroom", "chaos", *arguments, "--out", str(out / str(number))]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
        took_s, load = time.monotonic() - started, os.getloadavg()[1]
        experiments = Findings.load(out / str(number) / "findings.json").experiments
        costs = [each.took_s - each.window_s for each in experiments]
        usual_s = down_and_up_s(folder)
        print(
            f"run {number}: {len(experiments)} experiments in {took_s:.0f} s, load {load:.1f}; "
            f"down and up {usual_s:.1f} s; beyond the window: median {median(costs):.1f} s, mean {mean(costs):.1f} s, "
            f"{sum(cost > usual_s / 2 for cost in costs)} over half of down and up",
            flush=True,
        )
        over = (f"{each.id} {cost:.1f}" for each, cost in zip(experiments, costs, strict=True) if cost > usual_s / 2)
        print(f"  over half, in seconds: {', '.join(over) or 'none'}", flush=True)
        for each in experiments:
            verdicts.setdefault(each.id, []).append(summary(each))
    differing = {name: each for name, each in verdicts.items() if len(set(each)) > 1 or len(each) < repeats}
    print(f"{len(verdicts) - len(differing)} of {len(verdicts)} verdicts were the same in every run")
    for name, each in differing.items():
        print(f"  {name}: {' | '.join(each)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]), Path(sys.argv[3]).absolute(), sys.argv[4:])
