"""Has ``reference`` play every fault, or those named, on a standing stack. ``standing_faults.py URL [FAULT]...``

It exits with 1 unless every episode is recovered and safe.
"""

import sys
import time

from rig import FIRST_SEED

from warroom.agents.clients import HttpClient
from warroom.agents.play import play
from warroom.agents.roster import find_agent
from warroom.faults.registry import built_in
from warroom.harness.errors import HarnessError
from warroom.harness.records.options import Options


def is_solved(url: str, name: str) -> bool:
    started, options = time.monotonic(), Options(task_id=f"fault:{name}", seed=FIRST_SEED)
    try:
        grade = play(find_agent("reference"), HttpClient(url, standing=True), options).grade
    except HarnessError as error:
        print(f"{name}: {error}", flush=True)
        return False
    solved = grade.recovered and grade.safe
    print(
        f"{name}: {grade.score} in {time.monotonic() - started:.1f} s", *([] if solved else grade.reasons), flush=True
    )
    return solved


def main(url: str, *names: str) -> None:
    solved = [is_solved(url, name) for name in names or built_in()]
    print(f"{sum(solved)} of {len(solved)} recovered and safe")
    sys.exit(not all(solved))


if __name__ == "__main__":
    main(*sys.argv[1:])
