"""Whole graded episodes an hour by ``warroom eval``, beside the baseline. ``throughput.py [LOCAL] [DOCKER]``

The time is the command's own, so it includes its start, each stack's building and removal, and the report.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from baseline import resets_an_hour
from rig import FIRST_SEED, WARROOM, seconds, show

from warroom.agents.evaluation.results import RESULTS, read_rows


def main(on_local: str = "200", on_docker: str = "60") -> None:
    baseline = resets_an_hour()
    for runtime, count in (("local", int(on_local)), ("docker", int(on_docker))):
        with tempfile.TemporaryDirectory() as out:
            seeds = f"{FIRST_SEED}-{FIRST_SEED + count - 1}"
            command = [WARROOM, "eval", "--tasks", "easy", "--seeds", seeds, "--runtime", runtime, "--out", out]
            spent_s = seconds(partial(subprocess.run, command, check=True, capture_output=True))
            rows = read_rows(Path(out, RESULTS))
        rate = 3600 * sum(row.status == "graded" for row in rows) / spent_s
        beside = f"{rate / baseline:.1f} x baseline; {sum(row.recovered for row in rows)} of {count} recovered"
        show(f"Graded easy episodes by reference, {runtime}", rate, "an hour", beside)


if __name__ == "__main__":
    main(*sys.argv[1:])
