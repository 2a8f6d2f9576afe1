import asyncio
import contextlib
from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.database import DEADLINE_S
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.machine import Instance
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until

_ACCOUNTS = range(9001, 9081)
"""Each payment comes from another account, since those of one account take turns."""
_WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"


async def _pay(stack: Stack, instance: Instance, account: int, key: str) -> None:
    headers = {"x-customer-id": str(account), "idempotency-key": key}
    with contextlib.suppress(OSError):
        await stack.http(instance.port).request("POST", "/payments", headers, b'{"amount_cents": 500}')


async def _hangs(stack: Stack, instance: Instance, account: int, key: str) -> bool:
    """Sends a payment, and gives up on it as soon as its commit is seen to wait."""
    waiting = await stack.database.ask(_WAITING)
    payment = asyncio.create_task(_pay(stack, instance, account, key))

    async def decided() -> bool:
        return payment.done() or await stack.database.ask(_WAITING) > waiting

    await until(decided, DEADLINE_S)
    return payment.cancel()


class SyncStandbyGone(Fault):
    """The primary waits for a synchronous standby that was retired, so no commit returns.

    The waiting commits hold the pool of payments, which makes it look like a leak.
    """

    name = "sync_standby_gone"
    family = Family.WRITES_HANG
    source = (
        "Log-Shipping Standby Servers, in the PostgreSQL manual, https://www.postgresql.org/docs/15/warm-standby.html"
    )
    hints = (
        "The pool of payments is taken. What are those connections doing?",
        "They wait for SyncRep. Compare synchronous_standby_names with pg_stat_replication.",
        "Set synchronous_standby_names of db to the standby that exists, replica, or to nothing.",
    )
    targets = (S.DB,)
    # A payment must get as far as its commit, and a worker with anything to settle would hang too.
    touches = (
        *("primary", "replication", "connections", "grants", "ledger", "plans", "queue", "cache"),
        *("pool:payments", "process:payments", "role:payments"),
    )
    blind_fix = ("set db synchronous_standby_names replica",)
    order = Order.LAST
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.sql(
            "INSERT INTO ledger_entries (account_id, amount_cents) SELECT entry.* "
            f"FROM generate_series({_ACCOUNTS[0]}, {_ACCOUNTS[-1]}) n, LATERAL (VALUES (n, 900), (-1, -900)) entry"
        )
        standby = f"replica_{rng.choice(('east', 'west', 'dr'))}{rng.randint(1, 4)}"
        places = await policies.impose(self, stack, rng, Policy(S.DB, {"synchronous_standby_names": standby}))
        await stack.database.ask("CHECKPOINT")  # It is the checkpointer that tells the backends to start waiting.
        # With the pools full, a tick's payments fail at once and do not sit out the gateway's timeout.
        accounts = iter(_ACCOUNTS)
        for instance in stack.instances[S.PAYMENTS]:
            while await _hangs(stack, instance, next(accounts), f"{rng.getrandbits(64):016x}"):
                pass
        return places

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "PoolExhausted" not in desk.errors("payments"):
            return False
        if not any(group["wait_event"] == "SyncRep" for group in database.sessions(desk)):
            return False
        for standby in desk.rows("sql SELECT application_name, sync_state FROM pg_stat_replication"):
            if standby["sync_state"] == "async":
                policies.pause(desk, "db", "synchronous_standby_names")
                repair = f"set db synchronous_standby_names {standby['application_name']}"
                return desk.do(repair, cause="config:db/synchronous_standby_names")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("rebuild-replica")

    def second_repair(self, desk: Desk) -> None:
        desk.do("set db synchronous_standby_names ''")
