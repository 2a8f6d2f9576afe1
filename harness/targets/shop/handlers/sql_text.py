"""Reads what was typed as SQL: finds the statement in it, or says what to type instead."""

import re
from collections.abc import Iterator

from warroom.harness.errors import Refused

_FENCED = re.compile(r"```(?:(?:sql|postgres(?:ql)?|pgsql|psql)\s|\w+\n)?(.*?)```|`([^`]*)`", re.DOTALL | re.IGNORECASE)
_FILLER = re.compile(r"(?:[\s(;]|--[^\n\r]*+)*+")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ROW_LOCK = re.compile(r"\bfor\s+(no\s+)?(key\s+)?(update|share)\b")
_WRITE = re.compile(r"\b(insert|update|delete|merge|into)\b")
_OF_A_CLIENT = re.compile(r"\\|\.\w|(psql|describe|desc|use|show\s+(tables|columns|index(es)?|databases))\b")
_OF_A_SESSION = re.compile(
    r"(set|reset|begin|start|end|abort|savepoint|release|lock|declare|fetch|move|close|discard|deallocate|execute"
    r"|prepare|listen|unlisten|notify|load|(commit|rollback)(?!\s+prepared)|create\s+(\w+\s+)?temp(orary)?)\b"
)
_TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.)*'?|'[^']*'?|"[^"]*"?|\$(\w*)\$.*?(?:\$\1\$|\Z)|--[^\n]*|/\*.*?(?:\*/|\Z)""", re.DOTALL
)
"""This matches the quoted texts and comments, whose words are not the statement's own."""
_READING = re.compile(r"(select|with|explain|show|table|values)\b")
_COMMITS_IN_PARTS = re.compile(r"(analy[sz]e|vacuum|reindex|cluster)\b")
_SURVIVES_ROLLBACK = re.compile(
    r"pg_(terminate|cancel|promote|reload|wal_replay)|(set|next)val|drop_replication_slot|concurrently"
    r"|u&|_to_xml|ts_stat|ts_rewrite",  # These could spell any of the others.
    re.IGNORECASE,
)


def _opening(query: str) -> str:
    """Returns the statement from its first word, in lower case. Postgres's comments can hold comments."""
    position = depth = 0
    while True:
        if depth == 0:
            position += len(filler[0]) if (filler := _FILLER.match(query, position)) else 0
            if not query.startswith("/*", position):
                return query[position:].lower()
        if (mark := _COMMENT_MARK.search(query, position)) is None:
            return ""
        position, depth = mark.end(), depth + (1 if mark[0] == "/*" else -1)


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


def statements_in(script: str) -> Iterator[tuple[str, str]]:
    """Yields each statement of a script, and its bare words: in lower case, with no quoted text or comment."""
    bare = _TOKEN.sub(lambda token: " " * len(token[0]), script)
    for statement in re.finditer(r"[^;\s][^;]*", bare):
        yield script[statement.start() : statement.end()].strip(), _opening(statement[0])


def may_change(bare: str) -> bool:
    """Says whether a statement, given by its bare words, can change more than its own session."""
    if re.match(r"copy\b", bare):
        return bool(re.search(r"\bfrom\s+stdin\b", bare) or _WRITE.search(bare))
    if _OF_A_SESSION.match(bare):
        return bare.startswith("execute")
    return not reads(bare) or may_signal(bare)


def reads(query: str) -> bool:
    """Says whether a statement only asks, as far as its words tell."""
    opening = _opening(query)
    return bool(_READING.match(opening)) and (_only_plans(opening) or not _WRITE.search(_ROW_LOCK.sub("", opening)))


def _only_plans(opening: str) -> bool:
    return opening.startswith("explain") and not re.search(r"analy[sz]e|_to_xml|u&", opening)


def locks_rows(query: str) -> bool:
    return reads(query) and bool(_ROW_LOCK.search(query.lower()))


def looks_as_operator(query: str) -> bool:
    """Says whether a statement changes nothing, and yet needs the operator's rights to show the whole truth."""
    opening = _opening(query)
    return _only_plans(opening) or ("information_schema" in opening and reads(query) and not may_signal(query))


def reloads_settings(query: str) -> bool:
    return "pg_reload_conf" in query.lower()


def frees_space(query: str) -> bool:
    return bool(re.match(r"(drop|truncate|vacuum)\b", _opening(query)))


def outlives_failure(query: str) -> bool:
    """Says whether some of a statement's effects may stay although it fails."""
    return bool(_SURVIVES_ROLLBACK.search(query) or _COMMITS_IN_PARTS.match(_opening(query)))


def may_signal(query: str) -> bool:
    """Says whether a statement may tell other processes to do something."""
    return bool(_SURVIVES_ROLLBACK.search(query))
