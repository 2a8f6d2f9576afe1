"""Pictures of training: reward curves, a bar for each agent, and one incident before and after."""

import textwrap
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import matplotlib
from matplotlib.figure import Figure

from warroom.agents.evaluation import intervals
from warroom.agents.evaluation.results import RESULTS, Row, read_rows
from warroom.agents.training import dialogue
from warroom.agents.training.run_folder import METRICS, read_metrics
from warroom.harness.errors import Refused
from warroom.harness.records.history import History

Scores = dict[str, dict[tuple[str, int], tuple[Row, Path]]]
"""Each agent is mapped, by task and seed, to its graded row and the folder that holds that row."""
COLOUR = "#2f6db5"


def _curves(runs: list[Path]) -> Figure:
    figure = Figure((4.5 * len(runs), 3.2), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        rows = read_metrics(run)
        measure = "reward" if any("reward" in row for row in rows) else "loss"
        points = {row["step"]: row[measure] for row in rows if row.get(measure) is not None}
        values, window = list(points.values()), max(1, len(points) // 10)
        axes.plot(list(points), values, color=COLOUR, alpha=0.25)
        axes.plot(
            list(points), [fmean(values[max(0, end - window) : end]) for end in range(1, len(values) + 1)], COLOUR
        )
        axes.set(title=run.name, xlabel="step", ylabel=f"{measure}, and its mean over {window}", ylim=(0, None))
    return figure


def _bars(scores: Scores, shared: list[tuple[str, int]]) -> Figure:
    means = {agent: intervals.mean([rows[key][0].score or 0 for key in shared]) for agent, rows in scores.items()}
    figure = Figure((8, 1 + 0.4 * len(means)), layout="constrained")
    axes = figure.subplots()
    for agent, mean in sorted(means.items(), key=lambda each: each[1].value):
        axes.barh(agent, mean.value, xerr=[[mean.value - mean.low], [mean.high - mean.value]], color=COLOUR, capsize=3)
        axes.text(mean.high + 0.01, agent, f"{mean.value:.2f}", va="center")  # type: ignore[arg-type]
    axes.set(xlim=(0, 1.05), xlabel=f"mean score over {len(shared)} episodes, with its 95% interval")
    return figure


def _side_by_side(scores: Scores, shared: list[tuple[str, int]], before: str, after: str) -> Figure:
    """Draws both agents' play of one incident: of the real ones that ``after`` did better on, the median by gain."""
    gains = {key: (scores[after][key][0].score or 0) - (scores[before][key][0].score or 0) for key in shared}
    better = [key for key in shared if gains[key] > 0 and scores[after][key][0].causes] or shared
    key = sorted(better, key=gains.__getitem__)[len(better) // 2]
    columns = []
    for agent in (before, after):
        row, folder = scores[agent][key]
        lines = [f"{agent}: score {row.score:.2f}", ""]
        for message in dialogue.chat(History.load(folder / row.history))[1:]:
            text = f"> {message['content']}" if message["role"] == "assistant" else f"  {message['content']}"
            lines += textwrap.wrap(text, 66, subsequent_indent="  ", max_lines=3, placeholder=" ...")
        columns.append(lines)
    figure = Figure((11, 0.7 + 0.15 * max(map(len, columns))))
    figure.suptitle(f"{key[0]}, seed {key[1]}: {scores[after][key][0].causes or 'a false alarm'}", y=0.99)
    for left, lines in zip((0.02, 0.52), columns, strict=True):
        figure.text(left, 1 - 0.5 / figure.get_figheight(), "\n".join(lines), family="monospace", size=8.5, va="top")
    return figure


def plot(folders: list[Path], out: Path, before: str | None, after: str | None) -> list[Path]:
    """Plots the folders of training runs and evaluations, and returns the paths of the pictures."""
    scores: Scores = defaultdict(dict)
    for folder in folders:
        if (folder / RESULTS).exists():
            for row in read_rows(folder / RESULTS):
                if row.score is not None:
                    scores[row.agent][row.task, row.seed] = row, folder
        elif not (folder / METRICS).exists():
            raise Refused(f"{folder} holds neither {METRICS} nor {RESULTS}")
    shared = sorted(set.intersection(*map(set, scores.values()))) if scores else []
    if scores and not shared:
        raise Refused("no task and seed was graded for all of these agents")
    if (before or after) and not {before, after} <= scores.keys():
        raise Refused(f"--before and --after each take one of the evaluated agents: {', '.join(scores) or 'none'}")
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        figures = {"scores.png": _bars(scores, shared)} if scores else {}
        if runs := [folder for folder in folders if (folder / METRICS).exists()]:
            figures["curves.png"] = _curves(runs)
        if before and after:
            figures["episode.png"] = _side_by_side(scores, shared, before, after)
        out.mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(out / name, dpi=100)
    return [out / name for name in figures]
