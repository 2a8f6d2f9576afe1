import re
from ipaddress import ip_address, ip_network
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

_RANGES = ("198.51.100.0/24", "203.0.113.0/24", "198.51.0.0/16", "203.0.112.0/22", "198.48.0.0/12", "203.0.0.0/17")


class EdgeRuleTooWide(Fault):
    """One of the edge's deny rules covers half the customers. Another keeps a scraper out, and has to stay."""

    name = "edge_rule_too_wide"
    family = Family.UPSTREAM_ERRORS
    source = "Stack Overflow's postmortem, as listed in danluu/post-mortems, https://web.archive.org/web/20201020103424/https://stackstatus.net/post/96025967369/outage-post-mortem-august-25th-2014"
    hints = (
        "The edge sees more requests than the gateway does. Who is turned away?",
        "Compare the forbidden addresses with the deny rules in nginx.conf. Not every rule is wrong.",
        "Remove only the rule that covers a whole range of customers, and restart the edge.",
    )
    targets = (S.EDGE,)
    touches = ("edge", "load")
    par = 2
    blind_fix = (f"edit {_edge.PATH} deny allow", "restart edge")

    async def set_scene(self, stack: Stack, rng: Random) -> None:
        self._blocked = rng.sample(free_addresses(stack), 2)
        stack.crowd.bots.append(Bot(rng.choice(self._blocked), "/balance", rng.randint(14, 20)))
        rules = "".join(f"        deny {each};\n" for each in self._blocked)
        await _edge.rewrite(stack, rng, {_edge.MAIN_LOCATION: f"{rules}\n{_edge.MAIN_LOCATION}"})

    async def inject(self, stack: Stack, rng: Random) -> Places:
        neighbour = f"        deny {rng.choice(self._blocked)};\n"
        network = rng.choice(_RANGES)
        rules = (neighbour, f"        deny {network};\n")
        return [*await _edge.rewrite(stack, rng, {neighbour: "".join(rng.sample(rules, 2))}), f"client:{network}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not _edge.stops_requests(desk):
            return False
        for network in re.findall(r"deny ([\d.]+/\d+);", _edge.config(desk)):
            forbidden = set(re.findall(r"(?:by rule, client:|403 from) ([\d.]+)", desk.errors("edge")))
            if any(ip_address(client) in ip_network(network, strict=False) for client in forbidden):
                return _edge.edit(desk, f"deny {network};", f"# deny {network};", cause="config:edge/deny")
        return False

    def trap(self, desk: Desk) -> None:
        _edge.edit(desk, "deny", "allow")
