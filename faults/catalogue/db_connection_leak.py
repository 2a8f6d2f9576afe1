from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BEFORE = """    async with db.connection("check funds") as connection:
        available_cents = await balance_of(connection, customer_id)
"""
_AFTER = (
    """    connection = await db.acquire()
    available_cents = await balance_of(connection, customer_id)
    if available_cents < amount_cents:
        db.release(connection)
""",
    """    connection = await db.acquire()
    try:
        available_cents = await balance_of(connection, customer_id)
    except OSError:
        db.release(connection)
        raise
""",
)
_GUILTY = r"^\+.*\.acquire\(\)"


class ConnectionLeak(Fault):
    """A release takes a database connection for each payment, and gives it back only on the unhappy path.

    The pool drains within minutes. A restart or more instances only buy time; the change has to go.
    """

    name = "db_connection_leak"
    family = Family.CONNECTIONS
    source = "The documentation of asyncpg's pool, https://github.com/MagicStack/asyncpg/blob/master/asyncpg/pool.py"
    hints = (
        "Watch how many connections payments holds from one tick to the next.",
        "Connections that are never given back point at code. What was deployed?",
        "Find the payments release whose diff adds a call of db.acquire(), and revert that hunk.",
    )
    targets = (S.PAYMENTS,)
    touches = ("release:payments", "process:payments", "pool:payments", "connections")
    blind_fix = ("rollback payments",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        release = await ship(stack, self.target, rng, release_note(rng), {_BEFORE: rng.choice(_AFTER)})
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        # Until the pool is drained, the leak raises no alert. It is worth a look once nothing else pages.
        if desk.paging and not (desk.alerting(service="payments") and "PoolExhausted" in desk.errors("payments")):
            return False
        if not desk.signal("payments", "db_pool_in_use"):
            return False
        return desk.roll_back("payments", _GUILTY)

    def trap(self, desk: Desk) -> None:
        desk.do("set payments db_pool_size 50")
        desk.do("restart payments")
