"""A release is a folder of modules, which stand in for those that are installed under the service's package."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

SERVICES_FOLDER = Path(__file__).parents[1]
_OUTSIDE_RELEASES = ("__init__.py", "config.py")
"""Whoever edits a service's settings checks them against ``config.py``, so that is the same in every release."""


@cache
def shipped_files(service: str) -> dict[str, str]:
    """Returns the text of each installed module that belongs to a service's releases, by its file's name."""
    paths = sorted((SERVICES_FOLDER / service).glob("*.py"))
    return {path.name: path.read_text() for path in paths if path.name not in _OUTSIDE_RELEASES}


_compiled: dict[str, CodeType] = {}


def compile_ahead(service: str) -> None:
    """Lets each later fork of this process skip compiling the modules that its release has left as they were."""
    for name, source in shipped_files(service).items():
        _compiled[source] = compile(source, name, "exec")


def _moved(code: CodeType, path: str) -> CodeType:
    constants = tuple(_moved(each, path) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=path, co_consts=constants)


class _Importer(MetaPathFinder, Loader):
    def __init__(self, package: str, folder: Path) -> None:
        self._paths = {f"{package}.{path.stem}": str(path) for path in folder.glob("*.py")}

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in self._paths else None

    def exec_module(self, module: ModuleType) -> None:
        path = module.__file__ = self._paths[module.__name__]
        source = Path(path).read_text()
        exec(_moved(_compiled[source], path) if source in _compiled else compile(source, path, "exec"), vars(module))


def install(package: str, folder: Path) -> None:
    """Makes later imports of the package's modules come from the folder."""
    sys.meta_path.insert(0, _Importer(package, folder))
