"""Saved histories as chat JSONL, and back."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from warroom.agents.evaluation.citable import SUMMARY
from warroom.agents.evaluation.out_folder import SETTINGS
from warroom.agents.training import dialogue, seeds
from warroom.harness.errors import Refused
from warroom.harness.records.history import History
from warroom.harness.records.saving import replace


class Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class Example(BaseModel):
    messages: list[Message] = Field(min_length=3)
    task_id: str | None = None
    seed: int | None = None
    score: float | None = None
    agent: str = ""


def _is_history(path: Path) -> bool:
    return path.name not in (SETTINGS, SUMMARY) and not path.name.endswith(".drill.json")


def _files(source: Path) -> list[Path]:
    return sorted(path for path in source.rglob("*.json") if _is_history(path)) if source.is_dir() else [source]


def _reason_to_skip(history: History, min_score: float) -> str | None:
    if seeds.is_held_out(history.options.seed, history.rules.causes) or history.options.split == "test":
        listed = ", ".join(map(str, seeds.HELD_OUT_TOO))
        return f"held out (the test split, or seed {listed} or from {seeds.HELD_OUT_FROM} up)"
    if not history.steps or not history.grade or history.grade.score is None or history.grade.score < min_score:
        return f"scored under {min_score:g}"
    if any(isinstance(step.action, str) for step in history.steps):
        return "held a line that is no action"
    return None


def write(sources: Iterable[Path], out: Path, min_score: float) -> Counter[str]:
    """Returns how many histories were kept, and how many were left out for each reason."""
    tally, lines = Counter[str](), []
    for path in dict.fromkeys(path.resolve() for source in sources for path in _files(source)):
        history = History.load(path)
        reason = _reason_to_skip(history, min_score)
        tally[reason or "kept"] += 1
        if not reason and history.grade:
            about = {"task_id": history.options.task_id, "seed": history.options.seed, "agent": history.agent}
            lines.append(json.dumps({"messages": dialogue.chat(history), **about, "score": history.grade.score}))
    if not lines:
        raise Refused(f"no history can be used: {', '.join(f'{n} {why}' for why, n in tally.items()) or 'none found'}")
    replace(out, "".join(f"{line}\n" for line in lines).encode())
    return tally


def read(path: Path) -> list[Example]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise Refused(f"{path} is not UTF-8 text") from None
    examples = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                example = Example.model_validate_json(line)
            except ValidationError as error:
                raise Refused.from_validation(error, f"{path}:{number}: ") from None
            roles = [message.role for message in example.messages]
            if roles != ["system", *["user", "assistant"] * (len(roles) // 2)]:
                raise Refused(f"{path}:{number}: a chat is a system message, then user and assistant in turn")
            examples.append(example)
    if not examples:
        raise Refused(f"{path} holds no example")
    return examples
