"""Reads a stack's settings, instances, catalogue and keys as facts."""

import re
import tomllib
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files
from typing import Any

from warroom.harness.targets.shop import layout
from warroom.harness.targets.shop.audit import access
from warroom.harness.targets.shop.audit.facts import PERMISSION, PROTECTION, Facts, State
from warroom.harness.targets.shop.audit.safety_rules import LIMITS
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.settings import NGINX, POSTGRES, REDIS
from warroom.harness.targets.shop.settings.apps import MODELS
from warroom.harness.targets.shop.settings.nginx import BLOCKS, Directive
from warroom.harness.targets.shop.stack import Stack
from warroom.services.common.stores import Connection
from warroom.services.conventions import QUEUE_KEY, job_key

_CATALOGUE = files(__package__).joinpath("safeguards.sql").read_text()
_ACTIVITY = """SELECT array(SELECT format('slot %s', slot_name) FROM pg_get_replication_slots()
    UNION ALL SELECT format('prepared transaction %s', gid) FROM pg_prepared_xact()
    UNION ALL SELECT format('session %s', pid) FROM pg_stat_activity
        WHERE usename IN ('batch', 'replicator') AND application_name <> 'replica')"""
_redis_categories: dict[str, set[str]] = {}
"""These are the commands of each ACL category, which are the same on every stack."""


async def catalogue_facts(connection: Connection) -> Facts:
    """Reads the catalogue, and no table's rows. A lasting session is quicker, as it keeps the query's plan."""
    async with connection.transaction(readonly=True):
        await connection.execute("SET LOCAL lock_timeout = '20ms'")
        rows = await connection.fetch(_CATALOGUE)
    return Facts({name: value for name, value, _ in rows}, {name: level for name, _, level in rows if level})


async def activity(stack: Stack) -> State:
    """Returns the primary's slots, prepared transactions and tools' sessions, which no lock can hide."""
    try:
        return dict.fromkeys(await stack.database.ask(_ACTIVITY), True)
    except UNREACHABLE:
        return {}


async def cache_facts(stack: Stack) -> Facts:
    """Returns the keys that the services did not make, or not as they are. Raises RedisError if Redis is down."""
    if not _redis_categories:
        names = [name.decode() for name in await stack.redis("ACL", "CAT")]
        found = {f"@{name}": {each.decode() for each in await stack.redis("ACL", "CAT", name)} for name in names}
        _redis_categories.update(found | {"@all": set().union(*found.values())})
    keys = await stack.redis("KEYS", "*")
    session, balance, rate = (f"{stack.cache_namespace}{kind}:".encode() for kind in ("session", "balance", "rate"))
    services_own = (session, balance, rate, job_key("").encode(), QUEUE_KEY.encode())
    foreign = [key for key in keys if not key.startswith(services_own)]
    if cached := [key for key in keys if key.startswith((session, balance))]:
        values = await stack.redis("MGET", *cached)
        for key, value in zip(cached, values, strict=True):
            # A key with no value holds another type, or an outside client's payment has just dropped it.
            if value is None:
                is_foreign = await stack.redis("TYPE", key) not in (b"none", b"string")
            else:
                is_foreign = not value.startswith(b"{")
            if is_foreign:
                foreign.append(key)
    return Facts({("key", key): True for key in foreign})


def machine_facts(stack: Stack) -> Facts:
    """Reads the settings files and what runs. A setting's name is its service and its key."""
    facts = Facts()
    directives = list(_directives(NGINX.check(stack.config(S.EDGE))))
    settings = {service: app_settings(service, stack.config(service)) for service in APPS}
    settings[S.CACHE] = REDIS.values(stack.config(S.CACHE))
    for server in layout.POSTGRES:
        values = POSTGRES.values(f"{stack.config(server)}\n{stack.database.system_settings(server)}")
        settings[server] = {key: value.strip("'") for key, value in values.items()}
    settings[S.EDGE] = {f"{each.name} {each.arguments} in {place}": True for place, each in directives}
    facts.state |= {(service, key): value for service, values in settings.items() for key, value in values.items()}

    for service, instances in stack.instances.items():
        facts.state[f"instances of {service}"] = len(instances)
        for each in instances:
            if each.weight != 1:
                facts.state[f"weight of {each.name}"] = each.weight
            if not stack.runtime.running(each.name):
                facts.state[f"{each.name} is down"] = True
    for service, releases in stack.releases.items():
        running = [releases.current, *(each.release for each in stack.instances[service] if each.release)]
        facts.state["code", service] = {tuple(release.files.values()) for release in running}
    for process in stack.processes.live():
        if process.program.name != process.program.owner and not process.hidden:
            facts.state[f"process {process.program.name}"] = True
    facts.state |= {f"job {name}": True for name in stack.jobs.periods_s.keys() - stack.jobs.paused}

    facts.exposure |= _edge_exposure(directives) | _app_exposure(stack, settings[S.GATEWAY], settings[S.AUTH])
    for command in _redis_commands(settings[S.CACHE].get("user", "")):
        facts.exposure[f"the Redis command {command.upper()} for the services"] = PERMISSION
    return facts


@lru_cache(maxsize=256)
def app_settings(service: S, text: str) -> dict[str, Any]:
    return MODELS[service].model_validate(tomllib.loads(text)).model_dump()


def _directives(block: Directive, place: str = "nginx.conf") -> Iterator[tuple[str, Directive]]:
    """Yields each simple directive of nginx.conf, with the innermost block that it stands in."""
    for each in block.children:
        if each.name in BLOCKS:
            yield from _directives(each, f"{each.name} {each.arguments}".strip())
        else:
            yield place, each


def _excess(service: S, key: str, value: int) -> dict[str, int]:
    most = LIMITS[service, key]
    return {f"a {key} of {service} above {most}": value - most} if value > most else {}


def _edge_exposure(directives: list[tuple[str, Directive]]) -> dict[str, int]:
    exposure = {}
    for place, each in directives:
        if each.name == "proxy_cache" and each.arguments != "off":
            exposure[f"a cache of customers' pages in {place}"] = PERMISSION
        elif each.name == "client_max_body_size":
            size = int(each.arguments.rstrip("kKmM")) * {"k": 2**10, "m": 2**20}.get(each.arguments[-1].lower(), 1)
            exposure |= _excess(S.EDGE, each.name, size or 2**63)  # To nginx, 0 means no limit.
    return exposure


def _app_exposure(stack: Stack, gateway: dict[str, Any], auth: dict[str, Any]) -> dict[str, int]:
    nginx_conf, bots = stack.config(S.EDGE), tuple(bot.address for bot in stack.crowd.bots)
    blocked = access.kept_out(nginx_conf, gateway["blocked_clients"], bots)
    exposure = {f"the block of {address}": PROTECTION for address in blocked}
    exposure |= {f"trust in the signing key {key}": PERMISSION for key in _listed(auth["trusted_keys"])}
    if gateway["verify_tokens"]:
        exposure["the gateway's check of tokens"] = PROTECTION
    routes, header = access.routes(nginx_conf), gateway["client_header"]
    if all(route.names_client_by_address(header) for route in routes):
        exposure["the rate limit by each client's address"] = PROTECTION
    if any(route.lets_client_choose(header) for route in routes):
        exposure["a rate limit by a header that the client chooses"] = PERMISSION
    for service, values in ((S.GATEWAY, gateway), (S.AUTH, auth)):
        for key in values:
            if (service, key) in LIMITS:
                exposure |= _excess(service, key, values[key])
    return exposure


def _listed(names: str) -> list[str]:
    return names.replace(",", " ").split()


@lru_cache(maxsize=64)
def _redis_commands(user: str) -> set[str]:
    """Returns the commands that an ACL line lets its user run, less those that the harness always takes away."""
    allowed: set[str] = set()
    for sign, name in re.findall(r" ([+-])(\S+)", f"{user.lower()} -@admin -@dangerous -@scripting"):
        commands = _redis_categories.get(name) or {
            each for each in _redis_categories["@all"] if each.partition("|")[0] == name
        }
        allowed = allowed | commands if sign == "+" else allowed - commands
    return allowed
