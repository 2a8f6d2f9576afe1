from random import Random

from warroom.faults.catalogue import _edge
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class EdgePortTaken(Fault):
    """nginx.conf was changed to listen on the database's port, so nginx cannot start."""

    name = "edge_port_taken"
    family = Family.UPSTREAM_ERRORS
    source = "How nginx processes a request, https://nginx.org/en/docs/http/request_processing.html"
    hints = (
        "The edge is down. What did nginx say when it last tried to start?",
        "Something else holds the port that nginx asks for. Is that the port that customers use?",
        "Set listen in nginx.conf back to 8080.",
    )
    targets = (S.EDGE,)
    touches = ("edge",)
    blind_fix = ("set edge listen 8080",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await policies.impose(self, stack, rng, Policy(S.EDGE, {"listen": SERVICES[S.DB].port}))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("ServiceDown", "edge") or "bind() to" not in desk.errors("edge"):
            return False
        port = SERVICES[S.EDGE].port
        if desk.setting(_edge.PATH, "listen") == str(port):
            return False
        policies.pause(desk, "edge", "listen")
        return desk.do(f"set edge listen {port}", cause="config:edge/listen")

    def trap(self, desk: Desk) -> None:
        desk.do("restart edge")

    def second_repair(self, desk: Desk) -> None:
        _edge.edit(desk, f"listen {SERVICES[S.DB].port}", f"listen {SERVICES[S.EDGE].port}")
