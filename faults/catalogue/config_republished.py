from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.names import job_name
from warroom.faults.places import Places, of_settings
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_JOB = '''import re

PLAN_REQUESTS_PER_DAY = {per_day}


async def run(service, db, cache):
    """Keeps the gateway in step with the customers' plan."""
    limit = max(1, PLAN_REQUESTS_PER_DAY // 86_400)
    path = service.host.root / "{path}"
    draft = path.with_name(".draft")
    draft.write_text(re.sub(r"(?m)^(client_limit_per_minute) *=.*", rf"\\1 = {{limit}}", path.read_text()))
    draft.replace(path)
'''
_LIMIT = "client_limit_per_minute"


class ConfigRepublished(Fault):
    """A scheduled job works the gateway's rate limit out wrongly, and writes it over each correction."""

    name = "config_republished"
    family = Family.SHED
    source = "Cloudflare's postmortem, as listed in danluu/post-mortems, https://blog.cloudflare.com/18-november-2025-outage/"
    hints = (
        "Ordinary customers are over their limit. Who set it so low?",
        "The change log shows nobody. Read the scheduled jobs.",
        "Pause the job that writes gateway.toml, then set client_limit_per_minute back to 12.",
    )
    targets = (S.GATEWAY,)
    touches = ("limits", "load")
    par = 2
    blind_fix = (f"set gateway {_LIMIT} 12",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        path = SERVICES[S.GATEWAY].config_path.lstrip("/")
        source = _JOB.format(per_day=1440 * rng.randint(12, 15), path=path)
        job = job_name(stack)
        stack.jobs.add(job, source, 60 * rng.choice((3, 5, 10)))
        await stack.configure(S.GATEWAY, {_LIMIT: 1}, None)
        return [f"job:{job}", *of_settings(S.GATEWAY, _LIMIT)]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ClientErrors") or "over its limit of 1 a minute" not in desk.errors("gateway"):
            return False
        for job in desk.rows("changes worker"):
            if job.get("state") == "active" and _LIMIT in desk.look(f"cat {job['script']}"):
                desk.do(f"pause {job['job']}", cause=f"job:{job['job']}")
                return desk.do(f"set gateway {_LIMIT} 12")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"set gateway {_LIMIT} 12")
