"""Draws an incident from a task and a seed."""

import secrets
from dataclasses import replace
from random import Random

from warroom.faults import decoys, false_alarms, past
from warroom.faults.application import Draw
from warroom.faults.fault import Fault
from warroom.faults.generated import drawing as generated
from warroom.faults.generated import staging as generated_staging
from warroom.faults.generated.defect import Defect
from warroom.faults.generated.fault import Generated, as_fault
from warroom.faults.places import Places
from warroom.faults.registry import built_in, faults
from warroom.faults.shell_tasks import SHELL_TASKS
from warroom.faults.tasks import STEPS, SUFFIXES, WEIGHTS, Task, combinations, find_task, goes_with
from warroom.faults.version import CATALOGUE_VERSION
from warroom.faults.world.drawing import draw_world
from warroom.harness.episode.incident import Incident, Staged, Staging
from warroom.harness.records.history import Level, Limits, Rules
from warroom.harness.records.options import Options
from warroom.harness.targets.shop.changes import backdate
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.shop import Shop

FALSE_ALARM_BLOCK = 10
RECURRING_SHARE = 0.8
"""Of the drawn faults that can recur, this share does."""
STEPS_KEPT_A_LEVEL = 0.9


def false_alarm_of(task: Task, seed: int) -> str:
    """Returns the kind of false alarm that a seed is, or an empty text if it is none."""
    block, place = divmod(seed, FALSE_ALARM_BLOCK)
    rng = Random(f"{task.task_id} block {block}")
    return false_alarms.draw_kind(rng) if task.draw and rng.randrange(FALSE_ALARM_BLOCK) == place else ""


def _pick(count: int, split: str, level: Level, incident: str) -> list[Fault]:
    """Returns the first faults that go together, in an order in which each fault draws its own turn.

    So a fault that joins the catalogue changes only the incidents that it comes to be in.
    """
    turns = []
    for fault in built_in().values():
        if split in ("all", fault.family.split):
            rng = Random(f"{incident} {fault.name}")
            turn = rng.expovariate(level.family_weights.get(str(fault.family), 1))
            turns.append((turn, fault(rng.choice(fault.targets))))
    chosen: list[Fault] = []
    for _, aimed in sorted(turns, key=lambda pair: pair[0]):
        if len(chosen) < count and goes_with(aimed, chosen):
            chosen.append(aimed)
    return chosen


def draw(options: Options, level: Level = Level(), *, files_too: bool = False, live: bool = False) -> Draw:
    """Returns the incident that the options mean, and touches no stack. Raises Refused for an unknown task."""
    task_id = options.task_id or (f"shell_{options.difficulty}" if options.difficulty else None)
    task = find_task(task_id or ("easy" if options.enable_curriculum else "easy_0"), files_too=files_too)
    level = level if options.level is None else Level(number=options.level)
    seed = secrets.randbelow(2**31) if options.seed is None else options.seed
    rng = Random(f"{task.task_id} {seed}")
    fewest = min(3, task.draw + level.number // 2) if task.draw else 0
    chosen: list[Fault] = []
    if false_alarm := false_alarm_of(task, seed):
        pass
    elif task.is_generated:
        most = max(fewest, task.draw_up_to or 0)
        defects = generated.pick(f"{task.task_id} {seed}", fewest, most, options.split, level)
        chosen = [as_fault(defect)(defect.service) for defect in defects]
    elif task.draw:
        most = max(fewest, task.draw_up_to or 0)
        chosen = _pick(rng.randint(fewest, most), options.split, level, f"{task.task_id} {seed}")
    else:
        chosen = rng.choice(combinations(task.faults))
    chosen.sort(key=lambda fault: fault.order)
    for fault in chosen:
        luck = Random(f"{task.task_id} {seed} {fault.name} recurs").random()
        fault.recurs = task.is_as_drawn and fault.can_recur and luck < RECURRING_SHARE

    shell = SHELL_TASKS[task.task_id] if task.scoring == "checkpoints" else None

    async def stage(staging: Staging[Shop]) -> Staged:
        rng = Random(f"{task.task_id} {seed} staging")
        if task.is_generated:
            defects = [fault for fault in chosen if isinstance(fault, Generated)]
            return await generated_staging.stage(staging, defects, false_alarm, rng)
        await draw_world(staging.target, rng, in_full=task.is_as_drawn)
        staged = await _stage(staging, task, chosen, false_alarm, level, rng)
        return replace(await shell.stage(staging, rng), places=staged.places) if shell else staged

    # Not by the faults drawn, or the limit would give their number away.
    extra_steps = 0 if task.is_generated else 10 * (fewest - task.draw)
    rules = Rules(
        max_steps=max(min(5, task.max_steps), round((task.max_steps + extra_steps) * STEPS_KEPT_A_LEVEL**level.number)),
        causes=sorted(fault.name for fault in chosen),
        par=sum(fault.changes_needed for fault in chosen),
        pars={fault.name: fault.changes_needed for fault in chosen},
        exposed_by_fault=any(fault.unsafe_until_repaired for fault in chosen),
        scoring=task.scoring,
        weights=WEIGHTS[task.tier],
        checkpoints=shell.checkpoints if shell else {},
        limits=generated_staging.LIMITS if task.is_generated else Limits(),
        ticks_per_step=60 if live else 1,
    )
    named = task_id if task_id and files_too and task_id.lower().endswith(SUFFIXES) else task.task_id
    options = options.model_copy(update={"task_id": named, "seed": seed})
    names = [] if task.is_as_drawn else list(faults())
    advice = generated_staging.ADVICE if task.is_generated else ""
    incident = Incident(task.task_id, options, level, rules, CATALOGUE_VERSION, names, stage, bool(chosen), advice)
    return Draw(chosen, incident)


def trial_of(defect: Defect, seed: int, *, in_full: bool = False) -> Draw:
    """Returns an incident with one candidate for the corpus, which may turn out to expose something."""
    fault = as_fault(defect)(defect.service)

    async def stage(staging: Staging[Shop]) -> Staged:
        return await generated_staging.stage(staging, [fault], "", Random(seed), in_full=in_full)

    rules = Rules(
        max_steps=STEPS["expert"], causes=[fault.name], par=1, exposed_by_fault=True, limits=generated_staging.LIMITS
    )
    options = Options(task_id="expert", seed=seed)
    return Draw([fault], Incident("expert", options, Level(), rules, CATALOGUE_VERSION, [], stage))


async def inject(fault: Fault, staging: Staging[Shop], rng: Random) -> Places:
    stack = staging.target.stack
    places = await fault.inject(stack, rng)
    if fault.needs_traffic:
        await staging.tick()
    return places or [f"instance:{each.name}" for each in stack.instances[fault.target]]


async def _stage(
    staging: Staging[Shop], task: Task, chosen: list[Fault], false_alarm: str, level: Level, rng: Random
) -> Staged:
    stack, mixed = staging.target.stack, task.decoys == "mixed"

    def happens(share: float) -> bool:
        return task.decoys == "noisy" or (mixed and rng.random() < share)

    decoys.sound_job(stack, rng)
    for service in rng.sample((ServiceName.AUTH, ServiceName.PAYMENTS), min(2, level.number)):
        await stack.scale(service, 2)
    if happens(0.3):
        decoys.scanner(stack, rng)
    if happens(0.4):
        decoys.broken_job(stack, rng)
    if happens(0.2):
        await decoys.idle_tool(stack, rng)

    for fault in chosen:
        await fault.set_scene(stack, Random(rng.random()))
    places = {}
    for fault in chosen:
        await staging.injecting(fault.name)
        places[fault.name] = await inject(fault, staging, Random(rng.random()))
    past.write(stack, chosen, Random(rng.random()), mixed=mixed, needed=task.is_as_drawn)
    backdate(stack.changes, stack.now_s, rng, shuffle=mixed)
    if false_alarm:
        tickets = [fault.ticket for fault in built_in().values() if fault.ticket]
        return await false_alarms.raise_alarm(false_alarm, staging, tickets, rng)
    return Staged(" ".join(fault.ticket for fault in chosen if fault.ticket), places=places)
