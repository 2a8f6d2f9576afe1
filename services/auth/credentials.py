"""Issues tokens, and checks them."""

import hmac

from warroom.services.auth.wiring import config, service
from warroom.services.common import tokens
from warroom.services.common.web import Rejected

CLOCK_LEEWAY_S = 30
MAX_TOKEN_CHARS = 256


def issue(customer_id: int, ttl_s: int | None) -> str:
    now = service.host.now()
    ttl_s = min(ttl_s or config().token_ttl_s, config().token_ttl_s)
    return tokens.sign(tokens.Claims(config().active_key, customer_id, now, now + ttl_s), config().token_secret)


def check(token: str) -> tokens.Claims:
    try:
        claims = tokens.read(token[:MAX_TOKEN_CHARS])
    except ValueError:
        raise Rejected(401, "malformed token") from None
    if claims.key_id not in config().trusted_keys.replace(",", " ").split():
        raise Rejected(401, f"token signed with unknown key {claims.key_id}")
    if not hmac.compare_digest(tokens.sign(claims, config().token_secret), token):
        raise Rejected(401, "bad signature")
    now = service.host.now()
    if claims.issued_at > now + CLOCK_LEEWAY_S:
        raise Rejected(401, f"token issued {claims.issued_at - now} s in the future")
    if claims.expires_at < now:
        raise Rejected(401, "token expired")
    return claims
