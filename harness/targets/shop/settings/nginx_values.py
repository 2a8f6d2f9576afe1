"""The values that nginx starts with, among those that have their directive's shape."""

import re
from ipaddress import IPv4Interface

from warroom.harness.errors import Refused

MAX_VALUE_CHARS = 200
MAX_HEADER_NAME_CHARS = 40
"""A longer name may not fit a bucket of nginx's table of headers."""
VARIABLES = (
    *("remote_addr", "binary_remote_addr", "remote_port", "remote_user", "realip_remote_addr"),
    *("host", "hostname", "scheme", "server_addr", "server_name", "server_port", "server_protocol"),
    *("request", "request_id", "request_method", "request_uri", "uri", "args", "is_args", "query_string"),
    *("content_length", "content_type", "msec", "proxy_add_x_forwarded_for", "proxy_host", "proxy_port"),
)
_VARIABLE_FAMILIES = ("http_", "cookie_", "arg_")


def _is_address(value: str) -> bool:
    try:
        # nginx's parser returns the broadcast address to say that it failed.
        return str(IPv4Interface(value).ip) != "255.255.255.255"
    except ValueError:
        return False


def _problem(key: str, value: str) -> str | None:
    """Says what the directive takes, if the value is not that."""
    if len(value) > MAX_VALUE_CHARS:
        return f"at most {MAX_VALUE_CHARS} characters"
    if any(name not in VARIABLES and not name.startswith(_VARIABLE_FAMILIES) for name in re.findall(r"\$(\w*)", value)):
        return f"the variables $http_NAME, $cookie_NAME, $arg_NAME, ${', $'.join(VARIABLES)}"
    match key:
        case "worker_connections" if int(value) < 2:
            return "a number from 2 to 9999"
        case "listen" if not 0 < int(value) < 2**16:
            return "a port up to 65535"
        case "allow" | "deny" if value != "all" and not _is_address(value):
            return "all, an address, or a network such as 192.0.2.0/24"
        case "proxy_cache_valid" if not all(100 <= int(status) <= 599 for status in value.split()[:-1]):
            return "statuses from 100 to 599, then a time such as 1d"
        case "proxy_set_header" if len(value.split()[0]) > MAX_HEADER_NAME_CHARS:
            return f"a name of at most {MAX_HEADER_NAME_CHARS} characters"
    return None


def check_value(key: str, value: str) -> None:
    if takes := _problem(key, value):
        raise Refused(f"{key} cannot be {value[:50]!r}; it takes {takes}")
