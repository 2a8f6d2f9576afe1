"""The config files that a responder may edit, and the checks on them."""

from typing import Protocol

from warroom.harness.errors import Refused
from warroom.harness.targets.shop.layout import Kind, ServiceName
from warroom.harness.targets.shop.settings.apps import AppSettings
from warroom.harness.targets.shop.settings.lines import POSTGRES, REDIS
from warroom.harness.targets.shop.settings.nginx import NginxSettings

__all__ = ["FORMATS", "MAX_CONFIG_CHARS", "NGINX", "POSTGRES", "REDIS", "check_config", "check_value"]

NGINX = NginxSettings()


class Format(Protocol):
    @property
    def default(self) -> str: ...

    def check(self, text: str) -> object:
        """Raises Refused unless the text is safe to hand to the service."""

    def check_value(self, key: str, value: str) -> None:
        """Raises Refused, saying what the key takes, unless the value is safe and the service would start with it."""

    def with_value(self, text: str, key: str, value: str) -> str: ...


_SERVER_FORMATS: dict[Kind, Format] = {Kind.NGINX: NGINX, Kind.REDIS: REDIS, Kind.POSTGRES: POSTGRES}
FORMATS = {service: _SERVER_FORMATS.get(service.declared.kind) or AppSettings(service) for service in ServiceName}
MAX_CONFIG_CHARS = 8000


def check_config(service: ServiceName, text: str) -> None:
    """Raises Refused if the text is not fit to be that service's config file."""
    if len(text) > MAX_CONFIG_CHARS:
        raise Refused(f"a config file holds at most {MAX_CONFIG_CHARS} characters")
    FORMATS[service].check(text)


def check_value(service: ServiceName, key: str, value: str) -> None:
    """Raises Refused unless the service would take that value. A file that ``check_config`` lets by may not start."""
    FORMATS[service].check_value(key, value)
