"""Which requests the gateway takes on. All counts run on the stack's clock."""

from collections import Counter
from contextvars import ContextVar
from ipaddress import ip_address

from warroom.services.common.web import Rejected, Service
from warroom.services.gateway.config import GatewayConfig, blocked_networks

SLOTS_PER_MINUTE = 24
"""One instance is sized for this many slots. A request takes one, and so does each retry."""
_serving_direct = ContextVar("serving_direct", default=False)


def is_blocked(client: str, config: GatewayConfig) -> bool:
    try:
        return any(ip_address(client) in network for network in blocked_networks(config.blocked_clients))
    except ValueError:  # The header holds no address.
        return False


class Admission:
    def __init__(self, service: Service) -> None:
        self._now = service.host.now
        self._minute = 0
        self._slots_used = 0
        self._by_client: Counter[str] = Counter()
        service.gauge("slots_used_percent", "Share of this minute's slots in use").set_function(
            lambda: 100 * self._slots_used / SLOTS_PER_MINUTE
        )

    def admit(self, client: str, config: GatewayConfig, *, direct: bool) -> None:
        """Raises Rejected if it does not take the request on. A direct one is the shop's own, and has no quota."""
        _serving_direct.set(direct)
        minute = self._now() // 60
        if minute != self._minute:
            self._slots_used = max(0, self._slots_used - SLOTS_PER_MINUTE * (minute - self._minute))
            self._minute = minute
            self._by_client.clear()
        if config.blocked_clients and is_blocked(client, config):
            raise Rejected(403, f"client {client} is blocked")
        if direct:
            return
        self._by_client[client] += 1
        if self._by_client[client] > config.client_limit_per_minute:
            raise Rejected(429, f"client {client} is over its limit of {config.client_limit_per_minute} a minute")
        if self._slots_used >= SLOTS_PER_MINUTE:
            raise Rejected(503, f"shedding load: all {SLOTS_PER_MINUTE} slots of this minute are used")
        self.take_slot()

    def take_slot(self) -> None:
        """Uses up a slot, unless the request is direct. Work beyond this minute's slots spills into the next."""
        if not _serving_direct.get():
            self._slots_used = min(self._slots_used + 1, 2 * SLOTS_PER_MINUTE)
