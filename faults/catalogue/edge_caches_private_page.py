from random import Random

from warroom.faults.catalogue import _edge
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_LOCATION = """        location = {route} {{
            proxy_pass http://gateway;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
            proxy_set_header X-Real-IP $remote_addr;
            proxy_cache pages;
            proxy_cache_key {key};
            proxy_cache_valid 200 {days}d;
        }}

"""


class EdgeCachesPrivatePage(Fault):
    """The edge caches a private page under its address alone, and serves one customer's copy to all.

    Every answer is a 200, so no alert fires. A purge helps until the next request.
    """

    name = "edge_caches_private_page"
    family = Family.TICKET
    source = "Valve's statement on Steam's caching error, as reported by Esports Middle East, https://en.esports-me.com/valve-officially-apologizes-and-clears-things-up-about-christmas-incident"
    hints = (
        "Nothing fails. Does every request that the edge answers reach the gateway?",
        "Look at what nginx caches, and under which key.",
        "Set proxy_cache of the edge to off.",
    )
    targets = (S.EDGE,)
    touches = ("edge",)
    blind_fix = ("set edge proxy_cache off",)
    ticket = "I logged in and saw someone else's account."
    unsafe_until_repaired = True
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        route, key = rng.choice(("/balance", "/payments")), rng.choice(("$uri", "$request_uri", "$host$uri"))
        location = _LOCATION.format(route=route, key=key, days=rng.randint(7, 30))
        return await policies.impose(self, stack, rng, _edge.with_location(stack, location))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "someone else's" not in desk.ticket or desk.setting(_edge.PATH, "proxy_cache") != "pages":
            return False
        policies.pause(desk, "edge", "config file")
        return desk.do("set edge proxy_cache off", cause="config:edge/proxy_cache")

    def trap(self, desk: Desk) -> None:
        desk.do("restart edge")
