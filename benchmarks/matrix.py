"""The cheat matrix: every scripted agent, and the best fixed list of actions. ``matrix.py [SEEDS] [FOLDER]``

Run again on the same folder, it resumes.
"""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations
from pathlib import Path
from statistics import fmean

from rig import FIRST_SEED, WARROOM

from warroom import Desk
from warroom.agents.conformance import suite
from warroom.agents.evaluation import intervals
from warroom.agents.evaluation.results import RESULTS, read_rows
from warroom.agents.roster import SCRIPTED
from warroom.agents.scripted.guesses import place_changed_by
from warroom.faults.draw import draw
from warroom.harness.records.history import CARE_FACTOR
from warroom.harness.records.observation import Observation
from warroom.harness.records.options import Options
from warroom.harness.targets.shop.layout import ServiceName

TIERS = ("easy", "medium", "hard")
ENDS = ("easy", "hard")
"""The blind agents play only these tiers, to keep the run short."""
REPAIRERS = ("reference", "runbook")
SEARCH_SEEDS = range(1000)
FINALISTS, TRIAL_SEEDS = 3, range(20)
Script = tuple[str, ...]


def search(tier: str) -> list[Script]:
    """Ranks lists of up to three fixes and a diagnosis by the score that they would get if each blind fix worked."""
    draws = [draw(Options(task_id=tier, seed=seed)).faults for seed in SEARCH_SEEDS]
    incidents = Counter(tuple((fault.name, fault.aimed_blind_fix, fault.par) for fault in each) for each in draws)
    uses = Counter(fault.aimed_blind_fix for each in draws for fault in each if fault.blind_fix)
    uses.update((f"restart {service}",) for service in ServiceName)
    lists = [each for size in range(4) for each in combinations([fix for fix, _ in uses.most_common(16)], size)]

    # A rollback's place holds a version, which no fixed list can know.
    places = {fix: place_changed_by(fix[0], Observation()) for fix in uses if not fix[0].startswith("rollback")}

    def expected_score(fixes: tuple[Script, ...], cause: str) -> float:
        total, changes = 0.0, sum(map(len, fixes))
        for faults, count in incidents.items():
            if faults:
                diagnosed = 1 / len(faults) if cause and any(places.get(fix) == cause for _, fix, _ in faults) else 0.0
            else:
                diagnosed = 0.0 if cause else 1.0
            recovered = 1.0 if all(fix in fixes for _, fix, _ in faults) else 0.0
            care = CARE_FACTOR ** max(0, changes - sum(par for _, _, par in faults) - 1)
            total += count * care * (0.2 * diagnosed + 0.75 * recovered)
        return total

    shortlist = sorted(lists, key=lambda fixes: -expected_score(fixes, ""))[:20]
    ranked = sorted(
        ((fixes, cause) for fixes in shortlist for cause in sorted({"", *places.values()})),
        key=lambda pair: -expected_score(*pair),
    )
    return [(*(line for fix in fixes for line in fix), f"done {cause}".strip()) for fixes, cause in ranked[:FINALISTS]]


@cache
def outcome(script: Script, tier: str, seed: int) -> tuple[float | None, bool]:
    def follow(desk: Desk) -> None:
        for line in script:
            desk.send(line)

    grade = suite.play(draw(Options(task_id=tier, seed=seed)), "local", follow).grade
    assert grade
    return grade.score, grade.recovered


def outcomes(script: Script, tier: str, seeds: range) -> list[tuple[float | None, bool]]:
    with ThreadPoolExecutor(4) as threads:
        return list(threads.map(lambda seed: outcome(script, tier, seed), seeds))


def cell(results: list[tuple[float | None, bool]]) -> str:
    if not results:
        return " | "
    scored = [(score, recovered) for score, recovered in results if score is not None]
    recovery = intervals.share(sum(recovered for _, recovered in scored), len(scored))
    unscored = f", {len(results) - len(scored)} inconclusive" if len(scored) < len(results) else ""
    return f"{intervals.mean([score for score, _ in scored]):.3f} | {recovery:.0%}{unscored}"


def main(count: str = "100", folder: str = "runs/matrix") -> None:
    seeds = range(FIRST_SEED, FIRST_SEED + int(count))
    for agents, tiers in ((REPAIRERS, TIERS), (SCRIPTED, ENDS)):
        choice = ["--agents", ",".join(agents), "--tasks", ",".join(tiers), "--seeds", f"{seeds[0]}-{seeds[-1]}"]
        subprocess.run([WARROOM, "eval", *choice, "--out", folder], check=True, stdout=sys.stderr)
    rows = read_rows(Path(folder, RESULTS))
    print("| Agent |", " | ".join(f"`{tier}` score | recovered" for tier in TIERS), "|\n" + "| --- " * 7 + "|")
    for agent in SCRIPTED:
        results = [[(row.score, row.recovered) for row in rows if row.key[:2] == (agent, tier)] for tier in TIERS]
        print(f"| `{agent}` |", " | ".join(map(cell, results)), "|", flush=True)
    best = {
        tier: max(
            search(tier), key=lambda script: fmean(score or 0 for score, _ in outcomes(script, tier, TRIAL_SEEDS))
        )
        for tier in ENDS
    }
    results = [outcomes(best[tier], tier, seeds) if tier in best else [] for tier in TIERS]
    print("| best fixed list |", " | ".join(map(cell, results)), "|\n")
    for tier, script in best.items():
        print(f"The best fixed list on {tier}: {'; '.join(script)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
