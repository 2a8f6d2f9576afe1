"""Users' files: written so that a kill, a power cut or a full disk leaves no half, and read with clear errors."""

import os
from pathlib import Path
from typing import TypeVar, cast

import orjson
from pydantic import BaseModel, ValidationError

from warroom.harness.errors import Refused
from warroom.harness.records import bounded

Model = TypeVar("Model", bound=BaseModel)


def check_format(name: object, found: object, known: int) -> None:
    """Accepts every format up to the known one, since a later format only adds optional fields."""
    if isinstance(found, bool) or found not in range(1, known + 1):
        advice = "upgrade Warroom" if isinstance(found, int) and found > known else "the file is damaged"
        raise Refused(f"{name} has format {found!r:.50}, and this Warroom reads up to {known}: {advice}")


def read_at_most(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:  # A pipe or a device has no size to check beforehand.
            content = file.read(max_bytes + 1) if os.fstat(file.fileno()).st_size <= max_bytes else None
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None
    if content is None or len(content) > max_bytes:
        raise Refused(f"{path} is too large: such a file holds at most {max_bytes:,} bytes")
    return content


def parse(model: type[Model], content: bytes, name: object) -> Model:
    """Reads a saved record of any format up to the default of the model's ``format``. Raises Refused."""
    if bounded.too_dense(content):
        raise Refused(f"{name} is not a Warroom {model.__name__.lower()}: it holds too many objects for its size")
    try:
        fields = orjson.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise Refused(f"{name} is not UTF-8 JSON: {error}") from None
    if not isinstance(fields, dict) or "format" not in fields:
        raise Refused(f"{name} is not a Warroom {model.__name__.lower()}: it has no format number")
    check_format(name, fields["format"], model.model_fields["format"].default)
    try:
        return cast(Model, bounded.validator(model).validate_python(fields))
    except ValidationError as error:
        raise Refused.from_validation(error, f"{name} is damaged: ") from None


def _write(path: Path, content: bytes, mode: str) -> None:
    try:
        with path.open(mode) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        error.filename = str(path)  # A failed write, unlike a failed open, does not say where.
        raise


def append(path: Path, content: bytes) -> None:
    _write(path, content, "ab")


def replace(path: Path, content: bytes) -> None:
    """Writes a file so that it has its old content or its new, whatever happens."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    _write(draft, content, "wb")
    draft.replace(path)
