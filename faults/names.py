"""Names and addresses, which harmless and harmful things draw from the same lists, so that none gives anything away."""

from ipaddress import IPv4Network
from random import Random

from warroom.harness.targets.shop.customers import Customer
from warroom.harness.targets.shop.stack import Stack
from warroom.services.db.template import CUSTOMERS

_VERBS = ("sync", "refresh", "publish", "check", "export", "reconcile", "apply", "roll-up", "review", "sweep")
_NOUNS = ("plans", "accounts", "policy", "tiers", "reports", "partners", "usage", "records", "batches", "summaries")
_HELPERS = (
    "log-shipper",
    "metrics-relay",
    "index-builder",
    "trace-uploader",
    "usage-export",
    "config-sync",
    "dns-probe",
)


def helper_names(stack: Stack, rng: Random, count: int, service: str) -> list[str]:
    """Draws names for scripts that run beside a service, which no process has yet."""
    names = [f"{service}-{name}" for name in _HELPERS]
    return rng.sample([name for name in names if stack.processes.pid_of(name) is None], count)


def job_name(stack: Stack) -> str:
    """Returns a name that no job has. It follows from the stack's past, and so from the seed."""
    past = [releases.all[0].version for releases in stack.releases.values()]
    free = [name for verb in _VERBS for noun in _NOUNS if (name := f"{verb}-{noun}") not in stack.jobs.periods_s]
    return Random(f"{past} {len(free)}").choice(free)


def free_addresses(stack: Stack) -> list[str]:
    """Returns, in order, the addresses in the customers' networks that neither a customer nor a bot has."""
    customers = {Customer(number).address for number in range(1, CUSTOMERS + 1)}
    taken = customers | {bot.address for bot in stack.crowd.bots}
    networks = sorted({IPv4Network((address, 24), strict=False) for address in customers})
    return [str(host) for network in networks for host in network.hosts() if str(host) not in taken]
