"""The memorisers as agents: ``memoriser`` and ``memoriser-glance``, each also as ``NAME=FOLDER``."""

import hashlib
import sys
from functools import partial
from pathlib import Path

from warroom.agents.agent import Agent, AgentContext
from warroom.agents.memoriser.memory import SHIPPED, file_of, load
from warroom.agents.memoriser.policy import Player
from warroom.faults.registry import built_in
from warroom.faults.version import CATALOGUE_VERSION
from warroom.harness.errors import Refused

REFIT = "fit it again with `warroom train memoriser`"


def _play(path: Path, context: AgentContext) -> None:
    Player(load(path), context.desk).play()


def memoriser(name: str, folder: str | None = None) -> Agent:
    """Returns the agent that plays from a folder's fitted file, or from the one that ships.

    Raises Refused if the file is of another catalogue version, since its losses would then prove nothing.
    """
    if folder == "":
        raise Refused(f"{name}= needs the folder that `warroom train memoriser` wrote")
    path = file_of(name, Path(folder).absolute() if folder else SHIPPED)
    memory = load(path)
    if memory.catalogue_version != CATALOGUE_VERSION:
        raise Refused(f"{path} is of catalogue version {memory.catalogue_version}, not {CATALOGUE_VERSION}: {REFIT}")
    if unknown := built_in().keys() - set(memory.faults):
        print(f"Note: {name} was fitted before {len(unknown)} of the faults were added; {REFIT}.", file=sys.stderr)
    settings = {"episodes": memory.episodes, "checksum": hashlib.sha256(path.read_bytes()).hexdigest()[:12]}
    return Agent(f"{name}={folder}" if folder else name, partial(_play, path), settings=settings)
