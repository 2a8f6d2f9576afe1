from random import Random

from warroom.faults.catalogue import _edge
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.names import free_addresses
from warroom.faults.places import Places, of_settings
from warroom.faults.world.tuning import config_note
from warroom.harness.targets.shop.customers import Bot
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_NAMES_CLIENT = "proxy_set_header X-Real-IP $remote_addr;\n"
_HEADERS = ("X-Client-IP", "True-Client-IP", "X-Origin-Address", "X-Visitor-IP", "X-Peer-Address", "X-Source-IP")
_OWN_NAMES = ("$server_addr", "$proxy_host")


class LimiterKeysOnProxy(Fault):
    """The edge now names the client in a new header, and itself in the old one, on which the gateway's limit counts.

    All customers share one quota. With the limit lifted, the scraper that it holds back takes every slot.
    """

    name = "limiter_keys_on_proxy"
    family = Family.SHED
    source = "PostHog's postmortem of its recurring feature flag outages, https://github.com/PostHog/post-mortems/blob/main/2025-10-21-feature-flags-recurring-outages.md"
    hints = (
        "One client is over its limit. Who is it?",
        "Compare the gateway's client_header with the headers that nginx sets.",
        "Set client_header of the gateway to the header that carries $remote_addr.",
    )
    targets = (S.GATEWAY,)
    touches = ("edge", "load", "limits", "instances:gateway")
    blind_fix = (f"edit {_edge.PATH} $server_addr $remote_addr", "restart edge")

    async def set_scene(self, stack: Stack, rng: Random) -> None:
        await stack.scale(S.GATEWAY, 2)
        await stack.configure(S.GATEWAY, {"client_limit_per_minute": 8}, config_note(rng))
        stack.crowd.bots.append(Bot(rng.choice(free_addresses(stack)), "/prices", rng.randint(64, 70)))

    async def inject(self, stack: Stack, rng: Random) -> Places:
        own = rng.choice(_OWN_NAMES)
        headers = {"X-Real-IP": own, "X-Forwarded-For": own, rng.choice(_HEADERS): "$remote_addr"}
        lines = (f"proxy_set_header {name} {value};\n" for name, value in headers.items())
        changed = await _edge.rewrite(stack, rng, {_NAMES_CLIENT: (" " * 12).join(lines)})
        return [*changed, *of_settings(S.EDGE, *headers), *of_settings(S.GATEWAY, "client_header")]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if not desk.alerting("HighErrorRate", "edge") or not desk.alerting("ClientErrors"):
            return False
        no_clients_address = r"client (?!192\.0\.2\.|198\.51\.100\.|203\.0\.113\.|unknown)\S+ is over"
        if not desk.find(no_clients_address, desk.errors("gateway")):
            return False
        header = (desk.find(r"proxy_set_header (\S+) \$remote_addr;", _edge.config(desk)) or "").lower()
        if header in ("", desk.setting(SERVICES[S.GATEWAY].config_path, "client_header")):
            return False
        return desk.do(f"set gateway client_header {header}", cause="config:edge/proxy_set_header")

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway client_limit_per_minute 1000")

    def second_repair(self, desk: Desk) -> None:
        _edge.edit(
            desk, f"X-Real-IP {desk.setting(_edge.PATH, 'proxy_set_header X-Real-IP')}", "X-Real-IP $remote_addr"
        )
