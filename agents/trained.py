"""Trained models as agents: ``lm=MODEL`` and ``net=FOLDER``. Naming one loads no torch."""

import hashlib
import importlib
import importlib.util
import multiprocessing
import os
from functools import partial
from pathlib import Path

from warroom.agents.agent import Agent, AgentContext
from warroom.harness.errors import Refused

MODULES = {"lm": "language_model", "net": "network"}


def need_extra() -> None:
    if missing := [name for name in ("torch", "trl", "peft", "matplotlib") if not importlib.util.find_spec(name)]:
        raise Refused(f"{missing[0]} is not installed: in a clone, run bin/setup '[train]' or pip install '.[train]'")


def _play(kind: str, source: str, context: AgentContext) -> None:
    if multiprocessing.parent_process():  # An evaluation has a worker for each core already.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    importlib.import_module(f"{__package__}.training.{MODULES[kind]}").play(source, context)


def trained_agent(given: str) -> Agent:
    kind, _, source = given.partition("=")
    need_extra()
    folder = Path(source).absolute()
    weights = sorted(folder.glob("policy.pt" if kind == "net" else "*.safetensors")) if source else []
    if not weights and (kind == "net" or folder.exists()):
        raise Refused(f"{given} names no folder with trained weights")
    settings: dict[str, object] = {}
    for path in weights:  # An evaluation must not resume with other weights under the same name.
        with path.open("rb") as file:
            settings[path.name] = hashlib.file_digest(file, "sha256").hexdigest()[:12]
    return Agent(given, partial(_play, kind, str(folder) if weights else source), settings=settings)
