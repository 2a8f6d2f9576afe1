"""The platform's configuration management, which applies each policy again when its job falls due."""

import contextlib

from warroom.harness.errors import Refused
from warroom.harness.targets.shop.database import UNREACHABLE
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName
from warroom.harness.targets.shop.stack import Stack


async def apply(stack: Stack, policy: Policy, note: str | None) -> bool:
    """Puts a policy into effect, and says whether a config file changed. With a note, that enters the change log."""
    service = policy.service
    if policy.sql:
        await stack.sql(policy.sql, server=service, lock_timeout="1s", synchronous_commit="local")
        return False
    if (policy.file or stack.config_with(service, policy.settings)) == stack.config(service):
        return False
    if policy.file:
        stack.write_config(service, policy.file, note)
        await stack.restart(service)
    else:
        await stack.configure(service, policy.settings, note)
    return True


class Enforcer:
    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._ran_at_s = stack.now_s

    async def run_due(self) -> list[ServiceName]:
        """Applies the policies whose period has begun since the last call. Returns the services whose file changed."""
        stack, jobs, changed = self._stack, self._stack.jobs, []
        last_s, self._ran_at_s = self._ran_at_s, stack.now_s
        for name, policy in jobs.policies.items():
            period_s = jobs.periods_s[name]
            if name not in jobs.paused and last_s // period_s != stack.now_s // period_s:
                with contextlib.suppress(Refused, *UNREACHABLE):  # It is tried again in its next period.
                    if await apply(stack, policy, f"applied by {name}"):
                        changed.append(policy.service)
        return changed
