"""What goes on around an incident and has nothing to do with it. All of it is real, and none of it hurts."""

import re
from random import Random

from warroom.faults.names import free_addresses, job_name
from warroom.faults.shipping import ship
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Release, patched_files
from warroom.harness.targets.shop.shop import Shop
from warroom.harness.targets.shop.stack import Stack

_EARLIER_CONSTANTS = {
    S.GATEWAY: {"MAX_BODY_BYTES": (2048, 8192), "MAX_REASON_CHARS": (100, 160)},
    S.AUTH: {"CLOCK_LEEWAY_S": (10, 60), "MAX_TOKEN_CHARS": (200, 512)},
    S.PAYMENTS: {"HISTORY_PAGE": (3, 10), "MAX_AMOUNT_CENTS": (250_000, 900_000)},
    S.WORKER: {"RECENT_MESSAGES": (200, 1000), "MAX_PREVIEW_BYTES": (240, 300)},
}
_NOTES = (
    "Tidy up limits",
    "Align limits with the API guide",
    "Follow up on review comments",
    "Prepare for the new tenant model",
    "Simplify error handling",
    "Small clean-ups",
    "Add request accounting",
    "Speed up the hot path",
    "Groundwork for regional routing",
)
_ADDITIONS = (
    'service.gauge("build_info", "Always 1").set(1)',
    'service.log.info(f"clock reads {service.host.now()}")',
    'service.log.warning("the v0 API is deprecated and will be removed")',
    "service.api.redirect_slashes = False\nservice.api.title = service.host.service",
    'service.gauge("config_keys", "Settings in use").set(len(config().model_dump()))',
)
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


def release_note(rng: Random) -> str:
    """Draws a release's note. Harmless and harmful releases share one list, so that a note gives nothing away."""
    return rng.choice(_NOTES)


def config_note(rng: Random) -> str:
    return rng.choice(_CONFIG_NOTES)


async def give_history(shop: Shop, rng: Random) -> None:
    """Gives a new stack a past of its own: versions, earlier releases, a signing key, pids, jobs and customers."""
    stack = shop.stack
    stack.processes.renumber(rng)
    for service, major in zip(rng.sample(APPS, len(APPS)), rng.sample(range(1, 9), len(APPS)), strict=True):
        _give_a_past(stack, service, f"{major}.{rng.randint(0, 40)}", rng)
    stack.publish()
    key = f"k{rng.randint(1000, 9999)}"
    await stack.configure(S.AUTH, {"active_key": key, "trusted_keys": key}, None)
    name, query = job_name(stack), rng.choice(_SOUND_QUERIES)
    stack.jobs.add(name, _JOB.format(name=name, query=query), 60 * rng.choice((10, 15, 30)))
    await shop.customers.settle_in(rng)


def _give_a_past(stack: Stack, service: S, series: str, rng: Random) -> None:
    """Makes the running code the newest of a few releases, each of which really differs from the next."""
    releases = stack.releases[service]
    chain = [releases.current]
    constants = list(_EARLIER_CONSTANTS.get(service, {}).items())
    for name, values in rng.sample(constants, rng.randint(min(1, len(constants)), len(constants))):
        [line] = re.findall(rf"(?m)^{name} = .*", chain[0].source)
        files = patched_files(chain[0].files, {line: f"{name} = {rng.choice(values):_}"})
        chain[0].parent = Release(service, "", files)
        chain.insert(0, chain[0].parent)
    number = rng.randint(0, 9)
    for release in chain:
        number += rng.randint(1, 3)
        release.version = f"{series}.{number}"
    releases.all = chain
    for release in chain[1:]:
        stack.record_deploy(release, release_note(rng))


async def harmless_release(stack: Stack, service: S, rng: Random) -> None:
    addition = rng.choice([each for each in _ADDITIONS if each not in stack.releases[service].current.source])
    line = re.findall(r"(?m)^config = .*\n", stack.releases[service].current.source)[0]
    await ship(stack, service, rng, release_note(rng), {line: f"{line}{addition}\n"})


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
