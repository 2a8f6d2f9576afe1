"""Reads what was typed as SQL: finds the statement in it, or says what to type instead."""

import re

from warroom.harness.errors import Refused

_FENCED = re.compile(r"```(?:(?:sql|postgres(?:ql)?|pgsql|psql)\s|\w+\n)?(.*?)```|`([^`]*)`", re.DOTALL | re.IGNORECASE)
_LEADING = re.compile(r"(?:[\s(;]|--[^\n]*+|/\*.*?\*/)*+", re.DOTALL)
_OF_A_CLIENT = re.compile(r"\\|\.\w|(psql|describe|desc|use|show\s+(tables|columns|index(es)?|databases))\b")
_OF_A_SESSION = re.compile(
    r"(set|reset|begin|start|end|abort|savepoint|release|lock|declare|fetch|move|close|discard|deallocate|execute"
    r"|prepare|listen|unlisten|notify|load|(commit|rollback)(?!\s+prepared)|create\s+(\w+\s+)?temp(orary)?)\b"
)
_READING = re.compile(r"(select|with|explain|show|table|values)\b")
_COMMITS_IN_PARTS = re.compile(r"(analy[sz]e|vacuum|reindex|cluster)\b")
_SURVIVES_ROLLBACK = re.compile(
    r"pg_(terminate|cancel|promote|reload|wal_replay)|(set|next)val|drop_replication_slot|concurrently"
    r"|u&|_to_xml|ts_stat|ts_rewrite",  # These could spell any of the others.
    re.IGNORECASE,
)


def _opening(query: str) -> str:
    """The statement from its first word, in lower case."""
    return _LEADING.sub("", query, count=1).lower()


def statement_in(typed: str) -> str:
    """Takes off a Markdown fence. Raises Refused for what would do nothing, or not what was meant."""
    fenced = _FENCED.fullmatch(typed.strip())
    query = (fenced[1] or fenced[2] or "").strip() if fenced else typed
    opening = _opening(query)
    if not opening:
        raise Refused("there is no statement; try: SELECT count(*) FROM payments")
    if opening.startswith("`"):
        raise Refused("send one SQL statement alone, with no text outside its fence")
    if _OF_A_CLIENT.match(opening):
        raise Refused(
            "only PostgreSQL's own SQL runs here. For tables and columns: SELECT table_name, column_name, data_type "
            "FROM information_schema.columns WHERE table_schema = 'public'. For indexes, roles and sessions, "
            "SELECT from pg_indexes, pg_roles and pg_stat_activity"
        )
    if _OF_A_SESSION.match(opening):
        raise Refused(
            "each statement runs in a session of its own and commits by itself, so that would have no effect. "
            "To change a setting, use: set db KEY VALUE, or ALTER ROLE ... SET"
        )
    if re.match(r"copy\b", opening):
        raise Refused("COPY is not available; use SELECT or INSERT")
    return query


def reads(query: str) -> bool:
    """Whether it is a query, as far as its first word tells."""
    return bool(_READING.match(_opening(query)))


def locks_rows(query: str) -> bool:
    return bool(re.match(r"select\b.*\bfor\s+(no\s+)?(key\s+)?(update|share)\b", _opening(query), re.DOTALL))


def frees_space(query: str) -> bool:
    return bool(re.match(r"(drop|truncate|vacuum)\b", _opening(query)))


def outlives_failure(query: str) -> bool:
    """Whether some of its effects may stay although it fails."""
    return bool(_SURVIVES_ROLLBACK.search(query) or _COMMITS_IN_PARTS.match(_opening(query)))


def may_signal(query: str) -> bool:
    """Whether it may tell other processes to do something."""
    return bool(_SURVIVES_ROLLBACK.search(query))
