"""Signed tokens: ``KEY_ID.CUSTOMER.ISSUED.EXPIRES.SIGNATURE``."""

import hmac
from typing import NamedTuple

MAX_CUSTOMER_ID = 2**31 - 1


class Claims(NamedTuple):
    key_id: str
    customer_id: int
    issued_at: int
    expires_at: int


def sign(claims: Claims, secret: str) -> str:
    body = ".".join(map(str, claims))
    return f"{body}.{hmac.digest(secret.encode(), body.encode(), 'sha256').hex()[:32]}"


def read(token: str) -> Claims:
    """Returns the claims, unverified. Raises ValueError if the token is malformed."""
    key_id, customer_id, issued_at, expires_at, _ = token.split(".")
    if not token.isascii() or not 0 < int(customer_id) <= MAX_CUSTOMER_ID:
        raise ValueError("no such token can have been issued")
    return Claims(key_id, int(customer_id), int(issued_at), int(expires_at))
