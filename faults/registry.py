"""Finds the faults: one in each file of ``catalogue``, and those that other packages name in an entry point."""

import importlib
import inspect
import logging
import pkgutil
from collections.abc import Container
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from warroom.faults import catalogue
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.harness.errors import Refused

ENTRY_POINT_GROUP = "warroom.faults"

logger = logging.getLogger(__name__)


@cache
def built_in() -> dict[str, type[Fault]]:
    """Returns the catalogue's faults. The benchmark draws only on these, so no plug-in changes what a seed means."""
    modules = [
        importlib.import_module(f"{catalogue.__name__}.{each.name}")
        for each in pkgutil.iter_modules(catalogue.__path__)
    ]
    found = [
        member
        for module in modules
        for member in vars(module).values()
        if inspect.isclass(member) and issubclass(member, Fault) and member.__module__ == module.__name__
    ]
    return {fault.name: fault for fault in sorted(found, key=lambda fault: fault.name)}


def _load(entry: EntryPoint, taken: Container[str]) -> type[Fault]:
    try:
        fault = entry.load()
    except (Exception, SystemExit) as error:
        raise Refused(f"cannot be loaded: {type(error).__name__}: {error}") from error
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
    for entry in {entry.value: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}.values():
        try:
            fault = _load(entry, found)
            found[fault.name] = fault
        except Refused as refusal:
            broken[entry.name.lower()] = problem = f"the fault plug-in {entry.value} {refusal}"
            logger.warning("warroom: left out, as %s", problem)
    return found, broken


def faults() -> dict[str, type[Fault]]:
    """Returns the built-in faults and those of plug-ins. A broken plug-in is left out, with one warning."""
    return _with_plug_ins()[0]


def broken_plug_ins() -> dict[str, str]:
    """Says what is wrong with each broken plug-in, by the name of its entry point."""
    return _with_plug_ins()[1]


def fault_named(name: str) -> type[Fault]:
    if name.lower() not in faults():
        unknown = f"unknown fault {name[:50]!r}; choose from: {', '.join(faults())}"
        raise Refused(broken_plug_ins().get(name.lower(), unknown))
    return faults()[name.lower()]
