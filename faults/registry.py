"""Finds the faults: one in each file of ``catalogue``, and those of plug-ins.

A plug-in is a package that names its faults in an entry point, or a file in the folder ``WARROOM_PLUGINS``.
"""

import importlib
import importlib.util
import inspect
import logging
import os
import pkgutil
import sys
from collections.abc import Container
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType

from warroom.faults import catalogue
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.harness.errors import Refused

ENTRY_POINT_GROUP = "warroom.faults"

logger = logging.getLogger(__name__)


def _defined_in(module: ModuleType) -> list[type[Fault]]:
    classes = (member for member in vars(module).values() if inspect.isclass(member))
    return [each for each in classes if issubclass(each, Fault) and each.__module__ == module.__name__]


@cache
def built_in() -> dict[str, type[Fault]]:
    """Returns the catalogue's faults. The benchmark draws only on these, so no plug-in changes what a seed means."""
    modules = [
        importlib.import_module(f"{catalogue.__name__}.{each.name}")
        for each in pkgutil.iter_modules(catalogue.__path__)
    ]
    found = [fault for module in modules for fault in _defined_in(module)]
    return {fault.name: fault for fault in sorted(found, key=lambda fault: fault.name)}


def _plug_ins() -> list[EntryPoint | Path]:
    """Returns the entry points, and the files of the plug-in folder. Packages may be installed there too."""
    files = []
    if folder := os.environ.get("WARROOM_PLUGINS"):
        if not Path(folder).is_dir():
            raise Refused(f"WARROOM_PLUGINS names {folder}, which is no folder")
        sys.path.append(str(Path(folder).resolve()))
        files = sorted(Path(folder).glob("[!._]*.py"))
    return [*{entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}.values(), *files]


def _load(plug_in: EntryPoint | Path) -> list[object]:
    """Returns what an entry point names, or the faults of a file, which may also be only a helper of the others."""
    try:
        if isinstance(plug_in, EntryPoint):
            return [plug_in.load()]
        spec = importlib.util.spec_from_file_location(f"warroom_plug_in_{plug_in.stem}", plug_in)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return [*_defined_in(module)]
    except (Exception, SystemExit) as error:
        raise Refused(f"cannot be loaded: {type(error).__name__}: {error}") from error


def _checked(fault: object, taken: Container[str]) -> type[Fault]:
    if not (inspect.isclass(fault) and issubclass(fault, Fault)) or inspect.isabstract(fault):
        raise Refused("is not a Fault with inject, runbook and trap")
    if missing := [name for name in Fault.__annotations__ if not hasattr(fault, name)]:
        raise Refused(f"does not declare {', '.join(missing)}")
    if not (isinstance(fault.name, str) and isinstance(fault.family, Family)):
        raise Refused("needs text as its name, and a warroom.Family as its family")
    if fault.name in taken:
        raise Refused(f"takes the name {fault.name}, which is in use")
    return fault


@cache
def _with_plug_ins() -> tuple[dict[str, type[Fault]], dict[str, str]]:
    found, broken = dict(built_in()), {}
    for plug_in in _plug_ins():
        try:
            for loaded in _load(plug_in):
                fault = _checked(loaded, found)
                found[fault.name] = fault
        except Refused as refusal:
            name, source = (plug_in.stem, plug_in) if isinstance(plug_in, Path) else (plug_in.name, plug_in.value)
            broken[name.lower()] = problem = f"the fault plug-in {source} {refusal}"
            logger.warning("warroom: left out, as %s", problem)
    return found, broken


def faults() -> dict[str, type[Fault]]:
    """Returns the built-in faults and those of plug-ins. A broken plug-in is left out, with one warning."""
    return _with_plug_ins()[0]


def broken_plug_ins() -> dict[str, str]:
    """Says what is wrong with each broken plug-in, by the name of its entry point or file."""
    return _with_plug_ins()[1]


def fault_named(name: str) -> type[Fault]:
    if name.lower() not in faults():
        unknown = f"unknown fault {name[:50]!r}; choose from: {', '.join(faults())}"
        raise Refused(broken_plug_ins().get(name.lower(), unknown))
    return faults()[name.lower()]
