"""What goes on around an incident and has nothing to do with it. All of it is real, and none of it hurts."""

from random import Random

from warroom.faults import past
from warroom.faults.names import free_addresses, job_name
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.stack import Stack

_HARMLESS_SETTINGS: tuple[tuple[S, str, tuple[int, ...]], ...] = (
    (S.GATEWAY, "upstream_timeout_ms", (1800, 2200)),
    (S.GATEWAY, "client_limit_per_minute", (13, 14, 15)),
    (S.GATEWAY, "retry_backoff_s", (90, 120)),
    (S.AUTH, "db_pool_size", (6, 8, 12)),
    (S.AUTH, "token_ttl_s", (14 * 86_400, 21 * 86_400)),
    (S.PAYMENTS, "cache_ttl_s", (600, 1200)),
    (S.PAYMENTS, "db_lock_timeout_ms", (20, 30)),
    (S.WORKER, "batch_size", (80, 150)),
    (S.WORKER, "db_pool_size", (2, 4)),
)
_CONFIG_NOTES = ("Capacity review", "Sync with staging", "Tuning", "Cost review", "Follow the hardening checklist")
_JOB = """async def run(service, db, cache):
    async with db.connection("{name}") as connection:
        await connection.fetchval("{query}")
"""
_SOUND_QUERIES = ("SELECT max(id) FROM payments", "SELECT max(id) FROM ledger_entries", "SELECT now()")
_BROKEN_QUERIES = (
    "SELECT count(*) FROM disputes",
    "SELECT max(id) FROM customers",
    "SELECT sum(tax_cents) FROM payments",
)
_IDLE_TOOL = "import signal\n\n# Woken by a signal when there is work.\nsignal.pause()\n"


def config_note(rng: Random) -> str:
    return rng.choice(_CONFIG_NOTES)


async def give_history(shop: Shop, rng: Random) -> None:
    """Gives a new stack a past of its own: versions, a signing key, pids, jobs and customers."""
    stack = shop.stack
    stack.processes.renumber(rng)
    past.give_versions(stack, rng)
    key = f"k{rng.randint(1000, 9999)}"
    await stack.configure(S.AUTH, {"active_key": key, "trusted_keys": key}, None)
    name, query = job_name(stack), rng.choice(_SOUND_QUERIES)
    stack.jobs.add(name, _JOB.format(name=name, query=query), 60 * rng.choice((10, 15, 30)))
    await shop.customers.settle_in(rng)


async def harmless_settings(stack: Stack, rng: Random) -> None:
    for service, key, values in rng.sample(_HARMLESS_SETTINGS, rng.randint(1, 3)):
        await stack.configure(service, {key: rng.choice(values)}, config_note(rng))


def scanner(stack: Stack, rng: Random) -> None:
    """Adds a bot that sends enough stray requests to raise a warning, and too few to crowd a customer out."""
    path = rng.choice(("/wp-login.php", "/.env", "/admin", "/balance"))
    stack.crowd.bots.append(Bot(rng.choice(free_addresses(stack)), path, 3))


def broken_job(stack: Stack, rng: Random) -> None:
    name, query = job_name(stack), rng.choice(_BROKEN_QUERIES)
    stack.jobs.add(name, _JOB.format(name=name, query=query), 60)


async def idle_tool(stack: Stack, rng: Random) -> None:
    name = rng.choice(("compact-logs", "heap-profiler", "cert-watch", "usage-agent"))
    await stack.spawn(stack.instances[rng.choice(APPS)][0].name, name, _IDLE_TOOL)
