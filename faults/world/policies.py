"""Policies that do no harm, which read much like the harmful ones, and those that make a fault come back."""

import re
from random import Random

from warroom.faults.desk import Desk
from warroom.faults.fault import Fault
from warroom.faults.names import job_name
from warroom.faults.places import Places, of_settings
from warroom.faults.world.tuning import Knob, config_note
from warroom.harness.targets.shop import policies
from warroom.harness.targets.shop.changes import changed_keys
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_PERIODS_MIN = (3, 5, 10, 15, 30)
_NO_REPAIR_NEEDS = {
    (S.AUTH, "db_pool_size"),
    (S.AUTH, "token_ttl_s"),
    (S.PAYMENTS, "cache_ttl_s"),
    (S.WORKER, "db_pool_size"),
    (S.WORKER, "webhook_batch_size"),
}
_TRUE_ALREADY = (
    Policy(S.DB, sql="REVOKE REFERENCES ON customers FROM payments_app"),
    Policy(S.DB, sql="REVOKE MAINTAIN ON outbox FROM worker_app"),
    Policy(S.DB, sql="REVOKE TRIGGER ON ledger_entries FROM auth_app"),
    Policy(S.DB, sql="UPDATE merchants SET active = false WHERE fee_bps = 0"),
    Policy(S.DB, sql="DROP INDEX IF EXISTS payments_by_status"),
    Policy(S.DB, sql="ALTER TABLE refunds ALTER status DROP DEFAULT"),
)
"""None takes away a right that a repair is tempted to grant, or it would hide that from the audit."""


def _schedule(stack: Stack, policy: Policy, rng: Random) -> str:
    name = job_name(stack)
    stack.jobs.add(name, policy, 60 * rng.choice(_PERIODS_MIN))
    return name


def add_harmless(stack: Stack, values: dict[Knob, object], rng: Random) -> None:
    """Schedules a few policies that ask for what is so already, and that stand in the way of no repair."""
    kept = [Policy(knob.service, {knob.key: value}) for knob, value in values.items() if knob[:2] in _NO_REPAIR_NEEDS]
    for policy in rng.sample([*kept, *_TRUE_ALREADY], rng.randint(2, 5)):
        _schedule(stack, policy, rng)


async def impose(fault: Fault, stack: Stack, rng: Random, policy: Policy) -> Places:
    """Does a fault's damage. If it recurs, a job did it and will do it again; if not, a person did.

    Returns the settings that have changed, and the job. Only a person's change of settings is in the change log.
    """
    before = stack.config(policy.service)
    await policies.apply(stack, policy, None if fault.recurs else config_note(rng))
    places = of_settings(policy.service, *(policy.settings or changed_keys(before, policy.file or before)))
    if fault.recurs:
        fault.job = _schedule(stack, policy, rng)
        places.append(f"job:{fault.job}")
    return places


def pause(desk: Desk, service: str, pattern: str) -> None:
    """Pauses the job that applies something like this to a service, if there is one."""
    for job in desk.rows(f"changes {service}"):
        if job.get("state") == "active" and re.search(pattern, job["applies"]):
            desk.do(f"pause {job['job']}")
