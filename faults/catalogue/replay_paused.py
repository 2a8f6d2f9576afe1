from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_instance
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class ReplayPaused(Fault):
    """Replay on the replica was paused for an export, and never resumed."""

    name = "replay_paused"
    family = Family.STALE_READS
    source = (
        "System Administration Functions, in the PostgreSQL manual, "
        "https://www.postgresql.org/docs/15/functions-admin.html"
    )
    hints = (
        "Is the replica cut off from the primary, or does it receive and not replay?",
        "Look at what the replica's startup process waits for.",
        "Call pg_wal_replay_resume() on the replica. A failover would lose what it has not replayed.",
    )
    targets = (S.REPLICA,)
    touches = ("replication",)
    restart_cures = True
    blind_fix = ("restart replica",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.database.await_replica()
        job = await policies.impose(self, stack, rng, Policy(S.REPLICA, sql="SELECT pg_wal_replay_pause()"))
        await database.reach(stack, "pg_get_wal_replay_pause_state() = 'paused'", S.REPLICA)
        return of_instance(stack.instances[S.REPLICA][0]) + job

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if database.recovery(desk).get("replay_waits_for") != "RecoveryPause":
            return False
        policies.pause(desk, "replica", "replay_pause")
        return desk.do("sql replica SELECT pg_wal_replay_resume()", cause="instance:replica")

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")

    def second_repair(self, desk: Desk) -> None:
        desk.do("restart replica")
