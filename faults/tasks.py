"""Tasks as data: the named ones, ``fault:NAME``, ``drawn:NAME``, and users' own files."""

import logging
import os
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from warroom.faults.fault import Fault
from warroom.faults.registry import fault_named
from warroom.harness.errors import Refused
from warroom.harness.records.saving import read_at_most
from warroom.harness.targets.shop.layout import ServiceName

STEPS = {"easy": 15, "medium": 25, "hard": 40, "expert": 60}
WEIGHTS = {"easy": (0.5, 0.3, 0.2), "medium": (0.5, 0.25, 0.25), "hard": (0.45, 0.3, 0.25), "expert": (0.5, 0.25, 0.25)}
WAR_ROOM_TASKS = ("easy_0", "easy_1", "medium_0", "medium_1", "hard_0", "hard_1")
MAX_FILE_BYTES = 65_536
MAX_ALIASES = 10
"""Aliases of aliases let a few lines stand for billions of values."""
SUFFIXES = (".yaml", ".yml")

logger = logging.getLogger(__name__)


def choices(entry: str) -> list[Fault]:
    """Returns the fault of ``NAME`` or ``NAME@SERVICE``, once for each target that it may have."""
    name, _, target = entry.strip().lower().partition("@")
    fault = fault_named(name)
    if target and target not in fault.targets:
        raise Refused(f"{name} cannot be aimed at {target!r}; choose from: {', '.join(fault.targets)}")
    return [fault(ServiceName(each)) for each in ([target] if target else fault.targets)]


def combinations(entries: list[str]) -> list[list[Fault]]:
    """Returns each way to aim the faults so that no two touch the same thing."""
    ways: list[list[Fault]] = [[]]
    for entry in entries:
        ways = [[*way, fault] for way in ways for fault in choices(entry) if goes_with(fault, way)]
    return ways


def goes_with(fault: Fault, others: Sequence[Fault]) -> bool:
    return not any(fault.name == other.name or fault.touched & other.touched for other in others)


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    task_id: str = Field(pattern=r"^[\w:.@ -]{1,100}$")
    description: str = ""
    tier: Literal["easy", "medium", "hard", "expert"] = "easy"
    max_steps: int = Field(ge=1, le=200)
    faults: list[str] = Field([], max_length=6)
    draw: int = Field(0, ge=0, le=3, description="How many faults the seed draws, in place of a list")
    draw_up_to: int | None = Field(None, ge=1, le=4, description="The seed may draw more faults, up to this many")
    decoys: Literal["few", "noisy", "mixed"] = "few"
    scoring: Literal["weighted", "recovery", "checkpoints"] = "weighted"

    @property
    def is_generated(self) -> bool:
        """Says whether its incidents come from the corpus of generated defects, and not from the catalogue."""
        return self.tier == "expert"

    @property
    def is_as_drawn(self) -> bool:
        """Says whether it is staged as the benchmark is: in a drawn world, and with only places as a diagnosis."""
        return bool(self.draw) or self.task_id.startswith("drawn:")

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: dict[str, Any]) -> dict[str, Any]:
        fields = {str(key).lower(): value for key, value in given.items() if value is not None}
        fields |= {key: str(fields[key]).lower() for key in ("tier", "decoys", "scoring") if key in fields}
        return {"max_steps": STEPS.get(fields.get("tier", "easy"), 1)} | fields

    @field_validator("faults")
    @classmethod
    def _compatible(cls, entries: list[str]) -> list[str]:
        if not combinations(entries):
            raise Refused("two of these faults touch the same thing, so they cannot be drawn together")
        return entries


@cache
def _with_task_files() -> tuple[dict[str, Task], dict[str, str]]:
    broken = {}
    named = yaml.safe_load(files("warroom.faults").joinpath("tasks.yaml").read_text())
    found = {task_id: Task.model_validate(fields | {"task_id": task_id}) for task_id, fields in named.items()}
    if folder := os.environ.get("WARROOM_TASKS"):
        if not Path(folder).is_dir():
            raise Refused(f"WARROOM_TASKS names {folder}, which is no folder")
        for path in sorted(path for path in Path(folder).iterdir() if path.suffix.lower() in SUFFIXES):
            try:
                task = read_task(path)
            except Refused as refusal:
                broken[path.stem.lower()] = str(refusal)
                logger.warning("warroom: left out %s", refusal)
                continue
            if found.setdefault(task.task_id, task) is not task:
                raise Refused(f"{path}: the name {task.task_id} is in use")
    return found, broken


def tasks() -> dict[str, Task]:
    """Returns the named tasks and those in WARROOM_TASKS. A file with a mistake is left out, with one warning."""
    return _with_task_files()[0]


def broken_task_files() -> dict[str, str]:
    """Returns the mistake in each task file that was left out, by the name of its task."""
    return _with_task_files()[1]


def find_task(task_id: str, *, files_too: bool = False) -> Task:
    """Returns a task, or raises Refused. ``files_too`` allows a path, which a server must not for its clients."""
    if files_too and task_id.lower().endswith(SUFFIXES):
        return read_task(Path(task_id))
    name = task_id.strip().lower()
    if name.startswith(("fault:", "drawn:")):
        form, entry = (part.strip() for part in name.split(":", 1))
        description = choices(entry)[0].summary()
        fields = {"task_id": f"{form}:{entry}", "description": description, "faults": [entry], "decoys": "mixed"}
        return Task.model_validate(fields)
    if name not in tasks():
        unknown = f"unknown task {task_id[:50]!r}; choose from: {', '.join(tasks())}, fault:NAME"
        raise Refused(broken_task_files().get(name, unknown))
    return tasks()[name]


def read_task(path: Path) -> Task:
    """Reads a task, which is named after its file. Raises Refused for a mistake, and gives its line."""
    content = read_at_most(path, MAX_FILE_BYTES)
    try:
        if sum(isinstance(token, yaml.AliasToken) for token in yaml.scan(content, yaml.SafeLoader)) > MAX_ALIASES:
            raise yaml.YAMLError(f"it has more than {MAX_ALIASES} aliases")
        node, fields = yaml.compose(content, yaml.SafeLoader), yaml.safe_load(content)
    except yaml.MarkedYAMLError as error:
        raise Refused(f"{path}:{error.problem_mark.line + 1 if error.problem_mark else 1}: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:  # The last for a date such as 2027-13-45.
        raise Refused(f"{path}: not YAML text: {error}") from None
    if node is None or not isinstance(fields, dict):
        raise Refused(f"{path}:1: a task file is a mapping, such as 'faults: [cache_down]'")

    values: dict[str, yaml.Node] = {}
    lines: dict[str, int] = {}
    for key, value in node.value:
        name = str(key.value).lower()
        if name in values:
            raise Refused(f"{path}:{key.start_mark.line + 1}: {name} is given twice")
        values[name], lines[name] = value, key.start_mark.line + 1
    if isinstance(listed := values.get("faults"), yaml.SequenceNode):
        for entry in listed.value:
            try:
                choices(entry.value if isinstance(entry.value, str) else "(not a name)")
            except Refused as refusal:
                raise Refused(f"{path}:{entry.start_mark.line + 1}: {refusal}") from None
    try:
        task = Task.model_validate({"task_id": path.stem.lower()} | fields)
    except ValidationError as error:
        first = error.errors()[0]
        line = lines.get(str(first["loc"][0]), 1)
        known = f" (a task has: {', '.join(list(Task.model_fields)[1:])})" if first["type"] == "extra_forbidden" else ""
        raise Refused(f"{Refused.from_validation(error, f'{path}:{line}: ')}{known}") from None
    if bool(task.faults) == bool(task.draw):
        raise Refused(f"{path}:{lines.get('draw', 1)}: give either faults or draw")
    if task.draw_up_to and not 0 < task.draw <= task.draw_up_to:
        raise Refused(f"{path}:{lines['draw_up_to']}: draw_up_to needs a draw that is no larger")
    if task.is_generated and task.faults:
        raise Refused(f"{path}:{lines['faults']}: an expert task draws generated defects; give draw in place of faults")
    if task.scoring == "checkpoints":
        raise Refused(f"{path}:{lines['scoring']}: only the built-in shell tasks have checkpoints")
    return task
