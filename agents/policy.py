"""A user's own agent, named as ``module:callable``."""

import inspect
import pkgutil
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warroom.agents import sources
from warroom.agents.agent import AgentContext, AgentError, Crashed
from warroom.harness.errors import Refused


def _describe(error: BaseException) -> str:
    place = traceback.extract_tb(error.__traceback__)[-1]
    theirs = place.filename != __file__ and not place.filename.startswith("<") and "pkgutil" not in place.filename
    return f"{type(error).__name__}: {error}" + (f" ({place.filename}, line {place.lineno})" if theirs else "")


def _module_of(name: str) -> str:
    return name.partition(":")[0].removesuffix(".py").replace("/", ".")


def load(name: str, folder: Path) -> Callable[..., Any]:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(f"{_module_of(name)}:{name.partition(':')[2]}")
    except (Exception, SystemExit) as error:
        raise Refused(f"cannot load the agent {name}: {_describe(error)}") from error
    if not callable(found):
        raise Refused(f"the agent {name} is neither a function nor a class")
    return found


def settings(name: str, folder: Path) -> dict[str, object]:
    """Loads the agent, and returns what an evaluation records of it. Raises Refused if it cannot be loaded."""
    load(name, folder)
    file = getattr(sys.modules[_module_of(name)], "__file__", None)
    return {"source": sources.checksum(Path(file), folder)} if file and Path(file).is_file() else {}


def play(name: str, folder: Path, context: AgentContext) -> None:
    """Steps with what the policy returns for each observation. A class is instantiated anew for each episode."""

    def call(theirs: Callable[..., Any], *arguments: object) -> Any:
        try:
            return theirs(*arguments)
        except AgentError:
            raise
        except (Exception, SystemExit) as error:
            raise Crashed(f"{name} raised {_describe(error)}") from error

    found, desk = load(name, folder), context.desk
    policy = call(found) if inspect.isclass(found) else found
    while not desk.observation.grade:
        # The history holds the same observation, and a policy may alter what it is given.
        action = call(policy, desk.observation.model_copy(deep=True))
        if action is None or inspect.isawaitable(action):
            raise Crashed(f"{name} returned {type(action).__name__}, not a dict, an Action or a console line")
        desk.send(action)
