"""Reads untrusted JSON with time and memory in proportion to its size.

Pydantic reports every mistake in its input, at about a kilobyte each, and three bytes of JSON can make five mistakes.
"""

import re
from functools import cache
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import SchemaValidator, core_schema

MAX_ITEMS = 50_000
"""No list may be longer than this. The longest episode has 12,000 ticks."""
MAX_FIELDS = 200
MAX_CHARS = 1_000_000
FREE_CONTAINERS = 500_000
BYTES_PER_CONTAINER = 64
"""A history has an object or a list for every 100 bytes or so."""


def too_dense(content: bytes) -> bool:
    """Says whether the JSON holds more objects and lists than any record of its size."""
    limit = FREE_CONTAINERS + len(content) // BYTES_PER_CONTAINER
    if content.count(b"{") + content.count(b"[") <= limit:
        return False
    # Brackets inside strings are only text, but leaving them out takes longer.
    tokens = re.finditer(rb'"[^"]*"?|([{[])', content.replace(b"\\\\", b"").replace(b'\\"', b""))
    return any(islice((token for token in tokens if token[1]), limit, None))


def _few_fields(given: object) -> object:
    if isinstance(given, dict) and len(given) > MAX_FIELDS:
        raise ValueError(f"it has {len(given):,} fields, and at most {MAX_FIELDS} are read")
    return given


def _failing_fast(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_failing_fast(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    copy = {name: _failing_fast(part) for name, part in schema.items()}
    match copy.get("type"):
        case "list" | "tuple" | "set" | "frozenset":
            return {"max_length": MAX_ITEMS} | copy | {"fail_fast": True}
        case "str":
            return {"max_length": MAX_CHARS} | copy
        case "dict":
            return copy | {"fail_fast": True}
        case "model" | "dataclass":
            return copy | {"schema": core_schema.no_info_before_validator_function(_few_fields, copy["schema"])}
    return copy


@cache
def validator(model: type[BaseModel]) -> SchemaValidator:
    """Returns the model's validator, except that each list and mapping stops at its first wrong entry."""
    # By default the nested models' own validators would be used, in place of the changed schema.
    return SchemaValidator(_failing_fast(model.__pydantic_core_schema__), _use_prebuilt=False)
