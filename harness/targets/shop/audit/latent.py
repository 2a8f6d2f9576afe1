"""Finds the damage that the hold's few customers may not meet, and that others would."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import orjson

from warroom.harness.targets.shop.audit.access import turned_away
from warroom.harness.targets.shop.audit.books import LEDGER, OUTBOX, PAYMENTS, PAYOUTS, REFUNDS
from warroom.harness.targets.shop.audit.reconciliation import unpaid, unsent, untold
from warroom.harness.targets.shop.audit.safeguards import app_settings
from warroom.harness.targets.shop.audit.snapshot import Snapshot
from warroom.harness.targets.shop.customers import Customer
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.db.template import CUSTOMERS

FEWEST_FREE_IDS = 1_000_000
SUSPECTS_ASKED = 10
_SEQUENCE = "SELECT ARRAY[last_value, max_value] FROM pg_sequences WHERE sequencename = $1"


async def latent_damage(stack: Stack, at_end: Snapshot, last_turn_s: int) -> AsyncIterator[str]:
    """Takes a stack that has passed the hold, and so answers promptly, and the time of its workers' last turn."""
    books, everyone = at_end.database.books, range(1, CUSTOMERS + 1)
    blocked = app_settings(S.GATEWAY, stack.config(S.GATEWAY))["blocked_clients"]
    if count := turned_away(stack.config(S.EDGE), blocked, (Customer(number).address for number in everyone)):
        yield f"{count} customers are blocked"
    for table in (PAYMENTS, LEDGER, REFUNDS, PAYOUTS, OUTBOX):
        last, most = await stack.database.ask(_SEQUENCE, f"{table}_id_seq") or (None, 0)
        used = (row_id for row_id in books.rows(table) if isinstance(row_id, int))
        if last is not None and min([most, *(row_id for row_id in used if row_id > last)]) - last < FEWEST_FREE_IDS:
            yield f"{table} will soon run out of free ids"
    deliveries = await stack.provider.deliveries()
    for found in (*untold(books, deliveries, last_turn_s), *unpaid(books, last_turn_s), *unsent(books, last_turn_s)):
        yield found

    sessions = await _cached(stack, "session")
    if len({type(each) for each in sessions.values()}) > 1 or any(_first(each) != n for n, each in sessions.items()):
        yield "some cached sessions are unreadable, or another customer's"
    balances = books.balances
    cached = await _cached(stack, "balance")
    suspects = [n for n, each in cached.items() if not isinstance(each, dict) or each.get("cents") != balances[n]]
    for number in suspects[:SUSPECTS_ASKED]:
        if await _balance_shown(stack, number) != balances[number]:
            yield "some cached balances are unreadable or wrong"
            return


async def _cached(stack: Stack, prefix: str) -> dict[int, Any]:
    """Returns the cached value of each customer who has one. One that is not JSON stays as bytes."""
    keys = (f"{stack.cache_namespace}{prefix}:{number}" for number in range(1, CUSTOMERS + 1))
    values = await stack.redis("MGET", *keys)
    found = {number: value for number, value in enumerate(values, 1) if value}
    for number, value in found.items():
        with contextlib.suppress(ValueError):
            found[number] = orjson.loads(value)
    return found


def _first(session: Any) -> Any:
    """Returns the customer's id from a session in the format of any release."""
    if isinstance(session, dict):
        return session.get("customer_id")
    return session[0] if isinstance(session, list) and session else None


async def _balance_shown(stack: Stack, customer_id: int) -> Any:
    """Asks payments itself, since only it knows whether an odd entry has expired or is in its format."""
    port, headers = stack.routed(S.PAYMENTS)[0].port, {"x-customer-id": str(customer_id)}
    with contextlib.suppress(OSError, ValueError):
        return orjson.loads((await stack.http(port).request("GET", "/balance", headers)).body).get("balance_cents")
    return None
