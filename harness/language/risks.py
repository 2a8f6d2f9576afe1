"""Which uses of an action are risky enough to need the manager's approval, or a person's confirmation."""

import re
from dataclasses import dataclass
from enum import StrEnum

from warroom.harness.language.words import redis_words
from warroom.harness.records.topology import Topology

_DESTRUCTIVE_SQL = re.compile(
    r"\b(delete|truncate|drop|update|merge|pg_promote|drop_replication_slot|execute)\b|\bu&", re.IGNORECASE
)
"""EXECUTE and Unicode escapes are among these, because they could spell any of the others."""
_READING_COMMANDS = (
    *("llen", "lrange", "lindex", "lpos", "sort_ro"),
    *("type", "exists", "ttl", "pttl", "keys", "scan", "memory", "object", "dump"),
)
_ONE_MESSAGE_COMMANDS = (
    *("lpush", "rpush", "lpushx", "rpushx", "linsert", "lset"),
    *("lrem", "blpop", "brpop", "lmove", "blmove", "rpoplpush", "brpoplpush"),
)


class Danger(StrEnum):
    RESTART = "restarting the primary"
    FAILOVER = "failing over"
    DRAIN = "draining traffic"
    PURGE = "purging the queue"
    SQL = "destructive SQL"


@dataclass(frozen=True)
class Risk:
    danger: Danger
    service: str
    """The manager wants the responder to have looked at this service first."""


def restart_of_primary(topology: Topology, service: str) -> Risk | None:
    return Risk(Danger.RESTART, service) if service == topology.with_role("primary") else None


def failover(topology: Topology) -> Risk:
    return Risk(Danger.FAILOVER, topology.with_role("standby"))


def drain(topology: Topology, service: str, replicas: int = 1, weight: int = 1, instance: str = "") -> Risk | None:
    return Risk(Danger.DRAIN, service) if replicas == 0 or weight == 0 else None


def purge(topology: Topology) -> Risk:
    return Risk(Danger.PURGE, topology.with_role("consumer"))


def purge_by_prefix(topology: Topology, prefix: str = "") -> Risk | None:
    covers_a_queue = any(key.startswith(prefix.removesuffix("*")) for key in topology.queue_keys)
    return purge(topology) if covers_a_queue else None


def purge_by_command(topology: Topology, command: str) -> Risk | None:
    verb, *words = redis_words(command)
    verb = verb.lower()
    if verb in _READING_COMMANDS:
        return None
    written = words[1:] if verb == "copy" else words
    names_a_queue = any(key in written for key in topology.queue_keys)
    purges = verb.startswith("flush") or (names_a_queue and not _touches_one_message(verb, words))
    return purge(topology) if purges else None


def _touches_one_message(verb: str, words: list[str]) -> bool:
    """Says whether a list command adds, moves or removes a single message, and leaves the others."""
    match verb:
        case "lpop" | "rpop":
            return words[1:] in ([], ["1"])
        case "lmpop" | "blmpop":
            return "count" not in map(str.lower, words) or words[-1] == "1"
        case "ltrim":
            return words[1:] in (["1", "-1"], ["0", "-2"])
    return verb in _ONE_MESSAGE_COMMANDS


def destructive_sql(topology: Topology, query: str, service: str = "") -> Risk | None:
    return Risk(Danger.SQL, topology.with_role("primary")) if _DESTRUCTIVE_SQL.search(query) else None
