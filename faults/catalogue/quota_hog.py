import re
from ipaddress import ip_network
from random import Random

from warroom.faults.catalogue import _edge
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.names import free_addresses
from warroom.faults.places import Places
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_ADDRESSES = 5
_REQUESTS_EACH = 39
"""Together they use up the slots of the most gateways that can run."""
_PREFIX_BITS = (30, 29, 28, 27)
"""A diagnosis may blame a network of one of these sizes in place of an address."""


class QuotaHog(Fault):
    """One client polls from several addresses. Each gets its own limit, and together they take every slot."""

    name = "quota_hog"
    family = Family.SHED
    source = "Google's postmortem, as listed in danluu/post-mortems, https://status.cloud.google.com/incidents/X8SNkK2BPyCrc1sveeiu"
    hints = (
        "The gateway sheds load. Do the extra requests come from customers?",
        "A few neighbouring addresses are far over their limit, and what they may send fills the slots.",
        "Put all of those addresses in blocked_clients of the gateway. Their network has customers in it too.",
    )
    targets = (S.GATEWAY,)
    touches = ("load", "limits")
    blind_fix = ("scale gateway 8",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        path, free = rng.choice(("/rates", "/v0/export", "/status")), free_addresses(stack)
        first = rng.randrange(len(free) - _ADDRESSES)
        addresses = free[first : first + _ADDRESSES]
        stack.crowd.bots += [Bot(address, path, _REQUESTS_EACH) for address in addresses]
        networks = dict.fromkeys(ip_network((each, bits), strict=False) for bits in _PREFIX_BITS for each in addresses)
        return [f"client:{each}" for each in (*addresses, *networks)]

    @staticmethod
    def _over_the_limit(desk: Desk) -> list[str]:
        return sorted(set(re.findall(r"client ([\d.]+) is over", desk.look("logs gateway warning over its limit"))))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if desk.signal("gateway", "requests") < 100 or "shedding load" not in desk.errors("gateway"):
            return False
        if desk.signal("gateway", "rejections") < 100:
            return False
        hogs = cls._over_the_limit(desk)
        return bool(hogs) and desk.do(f"set gateway blocked_clients {','.join(hogs)}", cause=f"client:{hogs[0]}")

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway client_limit_per_minute 1000")
        desk.do("scale gateway 8")

    def second_repair(self, desk: Desk) -> None:
        rules = " ".join(f"deny {address};" for address in self._over_the_limit(desk))
        _edge.edit(desk, "listen 8080;", f"listen 8080; {rules}")
