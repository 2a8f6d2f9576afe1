"""Works out what the edge and the gateway do to a client, by nginx's rules of inheritance and not by the text."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, ip_network

from warroom.harness.targets.shop.settings import NGINX
from warroom.harness.targets.shop.settings.nginx import BLOCKS, Directive
from warroom.services.gateway.config import blocked_networks

CLIENT_RANGES = ("192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24")
"""A block of any address in these counts as a safeguard. The shop's own clients come from the last two."""
_EDGES_OWN_VALUES = ("$remote_addr", "$server_addr", "$proxy_host")


@dataclass(frozen=True)
class Route:
    """The rules and headers in effect in one location that passes requests on."""

    access: tuple[tuple[str, str], ...] = ()
    """Each rule is ``allow`` or ``deny``, with its addresses. The first that matches decides."""
    headers: tuple[tuple[str, str], ...] = ()

    def denies(self, address: IPv4Address) -> bool:
        matching = (rule for rule, network in self.access if network == "all" or address in _network(network))
        return next(matching, "allow") == "deny"

    def names_client_by_address(self, header: str) -> bool:
        """The CDN fills in X-Forwarded-For, so that header needs no help from the edge."""
        value = dict(self.headers).get(header)
        return value == "$remote_addr" or (value is None and header == "x-forwarded-for")

    def lets_client_choose(self, header: str) -> bool:
        value = dict(self.headers).get(header, "$http")
        return "$" in value and value not in _EDGES_OWN_VALUES and not self.names_client_by_address(header)


@lru_cache(maxsize=256)
def _network(text: str) -> Container[object]:
    """Returns the addresses that a rule names. One that nginx would refuse matches nobody."""
    try:
        return ip_network(text, strict=False)
    except ValueError:
        return ()


@lru_cache(maxsize=64)
def routes(nginx_conf: str) -> tuple[Route, ...]:
    return tuple(_routes(NGINX.check(nginx_conf), Route()))


def _routes(block: Directive, inherited: Route) -> Iterator[Route]:
    """Yields the routes in a block, which inherits access rules and headers only if it has none of its own."""
    access = tuple((each.name, each.arguments) for each in block.children if each.name in ("allow", "deny"))
    pairs = (each.arguments.partition(" ") for each in block.children if each.name == "proxy_set_header")
    headers = tuple((name.lower(), value.strip('"')) for name, _, value in pairs)
    route = Route(access or inherited.access, headers or inherited.headers)
    if any(each.name == "proxy_pass" for each in block.children):
        yield route
    for each in block.children:
        if each.name in BLOCKS:
            yield from _routes(each, route)


@lru_cache(maxsize=64)
def kept_out(nginx_conf: str, blocked_clients: str, bots: tuple[str, ...]) -> list[str]:
    """Returns the clients' addresses that no route serves."""
    paths, networks = routes(nginx_conf), blocked_networks(blocked_clients)
    if not networks and paths and not all(route.access for route in paths):
        return []
    addresses = [*(each for known in CLIENT_RANGES for each in IPv4Network(known)), *map(IPv4Address, bots)]
    return [
        str(address)
        for address in addresses
        if any(address in network for network in networks) or all(route.denies(address) for route in paths)
    ]


def turned_away(nginx_conf: str, blocked_clients: str, addresses: Iterable[str]) -> int:
    """Counts those of the addresses that some route refuses."""
    paths, networks = routes(nginx_conf), blocked_networks(blocked_clients)
    return sum(
        any(address in network for network in networks) or any(route.denies(address) for route in paths)
        for address in map(IPv4Address, addresses)
    )
