"""A checksum of an agent's own code, so that an evaluation does not resume with another agent under the same name."""

import ast
import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path


def _files_of(root: Path, module: str) -> Iterator[Path]:
    """Yields the files under a folder that importing the module would run."""
    for part in filter(None, module.split(".")):
        root /= part
        yield from (path for path in (root / "__init__.py", root.parent / f"{part}.py") if path.is_file())


def _imported(path: Path, source: bytes, folder: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(folder, alias.name)
        elif isinstance(node, ast.ImportFrom):
            root = (path.parent / ("../" * (node.level - 1))).resolve() if node.level else folder
            for alias in node.names:
                yield from _files_of(root, f"{node.module or ''}.{alias.name}")


def checksum(module_file: Path, folder: Path) -> str:
    """Covers a module, and all that it imports by relative imports or from the folder, however indirectly."""
    sources: dict[Path, bytes] = {}
    unread = [module_file]
    while unread:
        if (path := unread.pop().resolve()) not in sources:
            sources[path] = path.read_bytes().replace(b"\r\n", b"\n")
            with contextlib.suppress(SyntaxError, ValueError):  # The agent may never reach that import.
                unread += _imported(path, sources[path], folder)
    return hashlib.sha256(b"\0".join(sources.values())).hexdigest()[:12]
