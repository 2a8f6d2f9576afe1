"""What the looks print: rows as aligned text, and text that is cut short or was searched for."""

from collections.abc import Iterable, Sequence
from typing import Any


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    cells = [list(header), *(["" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [min(40, max(map(len, column))) for column in zip(*cells, strict=True)]
    return "\n".join(" | ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def shortened(text: str, max_chars: int) -> str:
    """Returns the text, with a mark in place of its end if it is longer than that."""
    return text if len(text) <= max_chars else f"{text[:max_chars]}[cut at {max_chars} of {len(text)} characters]"


def searched_for(text: str) -> str:
    """Names the text of a search that found nothing, since it may have been meant as a pattern."""
    return f"the plain text {shortened(text, 100)!r}, in any letter case"
