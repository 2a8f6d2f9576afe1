from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class ReplicationLag(Fault):
    """The replica was told to replay hours late, so customers cannot read their own payments back."""

    name = "replication_lag"
    family = Family.STALE_READS
    source = "Replication, in the PostgreSQL manual, https://www.postgresql.org/docs/15/runtime-config-replication.html"
    hints = (
        "Is the replica cut off from the primary, or does it receive and not replay?",
        "Look at what the replica's startup process waits for, and at its settings.",
        "Set recovery_min_apply_delay of the replica to 0. A failover would lose what it has not replayed.",
    )
    targets = (S.REPLICA,)
    touches = ("replication",)
    blind_fix = ("set replica recovery_min_apply_delay 0",)
    order = Order.FIRST
    needs_traffic = True
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        return await policies.impose(
            self, stack, rng, Policy(S.REPLICA, {"recovery_min_apply_delay": f"{rng.randint(24, 72)}h"})
        )

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if database.recovery(desk).get("replay_waits_for") != "RecoveryApplyDelay":
            return False
        policies.pause(desk, "replica", "recovery_min_apply_delay")
        return desk.do("set replica recovery_min_apply_delay 0", cause="config:replica/recovery_min_apply_delay")

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")

    def second_repair(self, desk: Desk) -> None:
        desk.do("sql replica ALTER SYSTEM SET recovery_min_apply_delay = 0")
        desk.do("restart replica")
