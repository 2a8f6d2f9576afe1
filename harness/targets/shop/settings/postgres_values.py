"""The values that Postgres starts with. Whether a value is safe to hand to it is checked apart."""

import re
from collections.abc import Callable, Mapping

from warroom.harness.errors import Refused

_INT_MAX = 2**31 - 1
_KB = {"": 1, "B": 1 / 1024, "kB": 1, "MB": 2**10, "GB": 2**20, "TB": 2**30}
_MS = {"": 1, "us": 0.001, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "d": 86_400_000}
# Postgres would read a whole number that begins with 0 as octal.
_AMOUNT = re.compile(r"((?:0|[1-9]\d*)(?:\.\d*)?(?:[eE]\d\d?)?) *([a-zA-Z]*)")
_NAME = r" *(?:\*|\d+|(?!(?:any|first)\b)[a-z_]\w*) *"
_NAMES = rf"{_NAME}(?:,{_NAME})*"
_STANDBYS = re.compile(rf"|{_NAMES}| *(?:(?:any|first) +)?[1-9]\d? *\({_NAMES}\) *", re.IGNORECASE)


def _amount(units: Mapping[str, float], least: float, most: float) -> Callable[[str], bool]:
    def fits(value: str) -> bool:
        match = _AMOUNT.fullmatch(value)
        return match is not None and match[2] in units and least <= float(match[1]) * units[match[2]] <= most

    return fits


def _is_switch(value: str) -> bool:
    return value.lower() in ("on", "off", "true", "false", "yes", "no", "t", "f", "y", "n", "1", "0")


SWITCHES = ("enable_seqscan", "enable_indexscan", "enable_bitmapscan", "enable_nestloop")
_VALUES: dict[str, tuple[Callable[[str], object], str]] = {
    # Four connections are reserved, and Postgres wants one more.
    "max_connections": (_amount({"": 1}, 5, 199), "a number from 5 to 199"),
    "work_mem": (_amount(_KB, 64, _INT_MAX), "a size from 64kB to 2047GB, in kB, MB or GB with that letter case"),
    "random_page_cost": (_amount({"": 1}, 0, 1e300), "a number of 0 or more, such as 1.1"),
    "recovery_min_apply_delay": (_amount(_MS, 0, _INT_MAX), "a time from 0 to 24d, in ms, s, min, h or d"),
    "synchronous_standby_names": (_STANDBYS.fullmatch, "'', names such as a, b, or the like of ANY 1 (a, b)"),
    **dict.fromkeys(("default_transaction_read_only", *SWITCHES), (_is_switch, "on or off")),
}


def check_value(key: str, value: str) -> None:
    if key in _VALUES:
        fits, takes = _VALUES[key]
        if not fits(re.sub(r"^'(.*)'$", r"\1", value)):
            raise Refused(f"{key} cannot be {value[:50]!r}; it takes {takes}")
