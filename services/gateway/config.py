from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network

from pydantic import Field, field_validator

from warroom.services.common.host import Settings


@lru_cache(maxsize=8)
def blocked_networks(listed: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(each, strict=False) for each in listed.replace(",", " ").split()]


class GatewayConfig(Settings):
    verify_tokens: bool = True
    upstream_timeout_ms: int = Field(2000, ge=1, le=3000)
    retries: int = Field(1, ge=0, le=50)
    retry_backoff_s: int = Field(60, ge=0, le=3600)
    retry_from_status: int = Field(500, ge=400, le=600)
    client_header: str = Field("x-real-ip", pattern=r"^[a-z-]{1,40}$")
    client_limit_per_minute: int = Field(12, ge=1, le=10_000)
    blocked_clients: str = Field("", max_length=500)

    @field_validator("blocked_clients")
    @classmethod
    def _addresses_or_networks(cls, listed: str) -> str:
        blocked_networks(listed)
        return listed
