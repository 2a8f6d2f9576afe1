"""What goes on around an incident and has nothing to do with it. All of it is real, and none of it hurts."""

from random import Random

from warroom.faults.names import free_addresses, helper_names, job_name
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.stack import Stack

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
IDLE_HELPER = '"""Started by hand."""\n\nimport signal\n\n# Woken by a signal when there is work.\nsignal.pause()\n'


def sound_job(stack: Stack, rng: Random) -> None:
    name, query = job_name(stack), rng.choice(_SOUND_QUERIES)
    stack.jobs.add(name, _JOB.format(name=name, query=query), 60 * rng.choice((10, 15, 30)))


def scanner(stack: Stack, rng: Random) -> None:
    """Adds a bot that sends enough stray requests to raise a warning, and too few to crowd a customer out."""
    path = rng.choice(("/wp-login.php", "/.env", "/admin", "/balance"))
    stack.crowd.bots.append(Bot(rng.choice(free_addresses(stack)), path, 3))


def broken_job(stack: Stack, rng: Random) -> None:
    name, query = job_name(stack), rng.choice(_BROKEN_QUERIES)
    stack.jobs.add(name, _JOB.format(name=name, query=query), 60)


async def idle_tool(stack: Stack, rng: Random) -> None:
    service = rng.choice(APPS)
    [name] = helper_names(stack, rng, 1, service)
    await stack.spawn(stack.instances[service][0].name, name, IDLE_HELPER)
