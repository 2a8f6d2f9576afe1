from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class ReplicaWalGone(Fault):
    """While the replica was down, its slot was made anew and the primary removed WAL that it still needs."""

    name = "replica_wal_gone"
    family = Family.STALE_READS
    source = (
        "Log-Shipping Standby Servers, in the PostgreSQL manual, https://www.postgresql.org/docs/15/warm-standby.html"
    )
    hints = (
        "Is the replica cut off from the primary, or does it receive and not replay?",
        "It has no WAL receiver. Its log says what the primary answers.",
        "It can never catch up: rebuild the replica. A failover would lose every payment since.",
    )
    targets = (S.REPLICA,)
    touches = ("replication", "wal")
    blind_fix = ("rebuild-replica",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.database.await_replica()
        await stack.stop(S.REPLICA)
        await database.reach(stack, "NOT active FROM pg_replication_slots WHERE slot_name = 'replica'")
        await stack.database.ask("SELECT pg_drop_replication_slot('replica')")
        await database.pass_wal(stack, rng.randint(2, 3))
        await stack.database.ask("CHECKPOINT")
        await stack.database.ask("SELECT pg_create_physical_replication_slot('replica')::text")
        await stack.start(S.REPLICA)
        return [*of_instance(stack.instances[S.REPLICA][0]), "slot:replica"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        state = database.recovery(desk)
        if state.get("in_recovery") != "True" or state["receiver"]:
            return False
        if "has already been removed" not in desk.errors("replica"):
            return False
        return desk.do("rebuild-replica", cause="instance:replica")

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")
