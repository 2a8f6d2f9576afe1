"""Rows as CSV in which every cell stays text, whoever wrote it."""

import csv
import io
import json
from collections.abc import Iterable

FORMULA_STARTS = ("=", "+", "-", "@", "'")


def one_line(text: object) -> str:
    return " ".join("".join(each if each.isprintable() else " " for each in str(text)).split())


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = json.dumps(value) if isinstance(value, bool) else one_line(value)
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text  # Or a spreadsheet would run it.


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()
