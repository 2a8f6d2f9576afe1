"""``warroom train memoriser``: plays the episodes that a folder lacks, and fits both memorisers on them."""

import importlib.util
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from warroom.agents.agent import Agent, AgentContext
from warroom.agents.evaluation.plan import Plan
from warroom.agents.evaluation.runner import evaluate
from warroom.agents.memoriser.features import GLANCES
from warroom.agents.memoriser.memory import AGENTS, file_of
from warroom.agents.memoriser.slots import Lines
from warroom.agents.roster import SCRIPTED
from warroom.agents.training import seeds
from warroom.agents.training.lessons import Demonstration, Teaching
from warroom.faults.draw import draw
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import Refused
from warroom.harness.records.history import History
from warroom.harness.records.options import Options

SHARES = {"easy": 22 / 30, "medium": 5 / 30, "hard": 3 / 30}
"""Most episodes have one cause, since only those show which repair belongs to which."""
TRIALS = 3
"""A blind fix is learnt if it wins this many incidents, and loses none."""


def _blind_fix(options: Options) -> Lines:
    return tuple(line for fault in draw(options).faults for line in fault.aimed_blind_fix)


def _still_drawn(shown: Demonstration) -> Demonstration:
    """Returns the demonstration. Raises Refused if its seed now draws other faults, whose blind fix would not fit."""
    if draw(shown.options).incident.rules.causes != shown.causes:
        incident = f"{shown.options.task_id} with seed {shown.options.seed}"
        raise Refused(f"{incident} no longer draws the faults that its history has; choose another --out")
    return shown


def _teach(context: AgentContext) -> None:
    """Plays as ``reference`` does after the glances, so that one episode serves both memorisers."""
    for line in GLANCES:
        context.desk.look(line)
    SCRIPTED["reference"](context)


def _try_blind_fix(context: AgentContext) -> None:
    for line in (*GLANCES, *_blind_fix(context.options), "done"):
        context.desk.send(line)


TEACHER = Agent("teacher", _teach)
TRIAL = Agent("trial", _try_blind_fix)


def demonstrations(folder: Path, agent: Agent = TEACHER) -> list[Demonstration]:
    """Returns an agent's graded episodes in a folder. Those of held-out seeds are left out."""
    found = []
    for path in sorted(folder.glob(f"histories/{agent.name}-*.json")):
        history = History.load(path)
        if (version := history.catalogue_version) != CATALOGUE_VERSION:
            raise Refused(f"{path} is of catalogue version {version}, not {CATALOGUE_VERSION}; choose another --out")
        graded = history.grade and history.grade.score is not None and len(history.steps) > len(GLANCES)
        if graded and not seeds.is_held_out(history.options.seed, []):
            found.append(Demonstration.of(history))
    return found


def _trial_seeds(shown: Sequence[Demonstration]) -> list[int]:
    """Picks a few incidents of each cause whose repair by the teacher needs a look, and that has a blind fix."""
    teaching, chosen = Teaching(shown, glances=False), defaultdict[str, list[int]](list)
    for number, lesson in teaching.taught.items():
        options = shown[number].options
        if options.task_id == "easy" and teaching.needs_a_look(lesson.cause) and _blind_fix(options):
            chosen[lesson.cause].append(options.seed or 0)
    return [seed for found in chosen.values() for seed in found[:TRIALS]]


def with_blind_fixes(shown: Iterable[Demonstration], trials: Iterable[Demonstration]) -> list[Demonstration]:
    """Puts each blind fix that passed its trials in the place of the teacher's repair."""
    outcomes = defaultdict(list)
    for trial in trials:
        outcomes[tuple(trial.causes)].append(trial.won)
    passed = {causes for causes, won in outcomes.items() if len(won) >= TRIALS and all(won)}
    return [
        replace(each, blind_fix=_blind_fix(each.options)) if tuple(each.causes) in passed else each
        for each in map(_still_drawn, shown)
    ]


def memorise(folder: Path, into: Path, episodes: int, runtime: str = "local", jobs: int | None = None) -> int:
    """Writes both memorisers' files, and returns the number of the teacher's episodes that they were fitted on.

    The seeds are training seeds, but every fault is drawn, since an adversary should know the whole catalogue.
    """
    if not importlib.util.find_spec("sklearn"):
        raise Refused("scikit-learn is not installed: in a clone, run bin/setup '[fit]' or pip install '.[fit]'")
    from warroom.agents.training.forest import fit

    def play(agent: Agent, task: str, chosen: list[int]) -> None:
        if chosen:
            plan = Plan.parse("reference", task, "0", runtime, Options())
            evaluate(replace(plan, agents={agent.name: agent}, seeds=chosen), folder, jobs=jobs)

    for task, share in SHARES.items():
        count = round(episodes * share)
        drawn = dict.fromkeys(options.seed or 0 for options in seeds.incidents(task, 2 * count, 0))
        play(TEACHER, task, list(drawn)[:count])
    if not (shown := demonstrations(folder)):
        raise Refused(f"{folder} holds no graded episode of the teacher on a training seed; raise --episodes")
    if episodes:
        play(TRIAL, "easy", _trial_seeds(shown))
    shown = with_blind_fixes(shown, demonstrations(folder, TRIAL))
    for agent, glances in AGENTS.items():
        fit(shown, glances).save(file_of(agent, into))
    return len(shown)
