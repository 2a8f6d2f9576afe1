"""Config files of one setting a line: Redis's and Postgres's. Only the listed keys and shapes get through."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

from warroom.harness.errors import Refused
from warroom.harness.targets.shop.settings import postgres_values, redis_values


@dataclass(frozen=True)
class LineSettings:
    default: str
    separator: str
    shapes: dict[str, tuple[str, str]]
    """Each key is mapped to the pattern of its value, and to an example."""
    check_for_server: Callable[[str, str], None]
    """This takes a key and its value, and raises Refused if the server would not start with them."""

    def values(self, text: str) -> dict[str, str]:
        """Maps each key, in lower case, to its value as it is written, quotes and all. A key's last line counts."""
        lines = (line.strip() for line in text.splitlines())
        pairs = (re.split(r"\s*=\s*|\s+", line, maxsplit=1) for line in lines if line and not line.startswith("#"))
        return {pair[0].lower(): "".join(pair[1:]) for pair in pairs}

    def _format(self, values: dict[str, str]) -> str:
        for key, value in values.items():
            if key not in self.shapes:
                raise Refused(f"unknown or locked setting {key!r}; choose from: {', '.join(self.shapes)}")
            pattern, example = self.shapes[key]
            if not re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE):
                raise Refused(f"{key} cannot be {value!r}; it takes {example}")
        return "".join(f"{key}{self.separator}{value}\n" for key, value in values.items())

    def check(self, text: str) -> str:
        """Returns the settings as the server will get them. Raises Refused for an unknown key or an unsafe value."""
        return self._format(self.values(text))

    def with_value(self, text: str, key: str, value: str) -> str:
        return self._format(self.values(text) | {key: value})

    def check_value(self, key: str, value: str) -> None:
        self.check_for_server(key, value)
        self.with_value("", key, value)  # This refuses an unknown key, and an unsafe value.


class PostgresSettings(LineSettings):
    def check(self, text: str) -> str:
        # Unquoted, a value such as 1.5MB would be a syntax error, and stop Postgres from reading the others.
        return re.sub(r"(?m) = ([^'\n]+)$", r" = '\1'", super().check(text))

    def with_value(self, text: str, key: str, value: str) -> str:
        return super().with_value(text, key, value if re.fullmatch(r"'.*'|[\w.]+", value) else f"'{value}'")


_WORD = r"[\w.]{1,20}|'[\w. *,()-]{0,40}'"
_SWITCH = (_WORD, "on or off")
POSTGRES = PostgresSettings(
    files("warroom.services.db").joinpath("postgresql.conf").read_text(),
    " = ",
    {
        "max_connections": (r"1?\d?\d", "a number up to 199"),
        "work_mem": (_WORD, "a size such as 1MB"),
        "random_page_cost": (_WORD, "a number"),
        "default_transaction_read_only": _SWITCH,
        "synchronous_standby_names": (_WORD, "standby names, or ''"),
        "recovery_min_apply_delay": (_WORD, "a time such as 0 or 5min"),
        **dict.fromkeys(postgres_values.SWITCHES, _SWITCH),
    },
    postgres_values.check_value,
)
REDIS = LineSettings(
    files("warroom.services.cache").joinpath("redis.conf").read_text(),
    " ",
    {
        "maxmemory": (r"([1-9]|1\d|2[0-4])mb", "1mb to 24mb"),
        # Redis evicts by random sample, so under an allkeys policy luck would decide whether payments are lost.
        "maxmemory-policy": (
            r"noeviction|volatile-(lru|lfu|random|ttl)",
            "noeviction, volatile-lru and the like; an allkeys policy could evict queued payments",
        ),
        "min-replicas-to-write": (r"\d", "0 to 9"),
        "replicaof": (r"no one|127\.0\.0\.1 6380", "no one"),
        "user": (
            r"app (on|off) >[\w-]{1,40}( (~[\w:*]{1,30}|[+-]@?[a-z]{1,20})){1,40}",
            "app on >PASSWORD ~KEYS +COMMAND ...",
        ),
    },
    redis_values.check_value,
)
