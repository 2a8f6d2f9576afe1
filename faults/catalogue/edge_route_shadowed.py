from random import Random

from warroom.faults.catalogue import _edge
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class EdgeRouteShadowed(Fault):
    """A location left over from maintenance is more specific than the main one, and answers a route by itself."""

    name = "edge_route_shadowed"
    family = Family.UPSTREAM_ERRORS
    source = "npm's postmortem, as listed in danluu/post-mortems, https://blog.npmjs.org/post/74949623024/2014-01-28-outage-postmortem.html"
    hints = (
        "One route fails. Do its requests reach the gateway at all?",
        "nginx picks the most specific location. Read nginx.conf.",
        "Take the location that returns a status off that route, and restart the edge.",
    )
    targets = (S.EDGE,)
    touches = ("edge",)
    par = 2
    blind_fix = (f"edit {_edge.PATH} 'return 503' 'proxy_pass http://gateway'", "restart edge")
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        route, status = rng.choice(("/balance", "= /payments", "/payments/")), rng.choice((404, 410, 500, 502, 503))
        block = f"        location {route} {{\n            return {status};\n        }}\n\n"
        return await policies.impose(self, stack, rng, _edge.with_location(stack, block))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not _edge.stops_requests(desk):
            return False
        route = desk.find(r"location (?:= )?(/\S+) \{\s+return", _edge.config(desk))
        if route is None or f" {route}" not in desk.errors("edge"):
            return False
        policies.pause(desk, "edge", "config file")
        return _edge.edit(desk, f" {route} {{", " /maintenance {", cause="config:edge/location")

    def trap(self, desk: Desk) -> None:
        desk.do("rollback gateway")
