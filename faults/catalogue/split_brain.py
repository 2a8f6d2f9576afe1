from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class SplitBrain(Fault):
    """The replica was promoted while the primary was alive. It serves the reads, and gets none of the writes."""

    name = "split_brain"
    family = Family.STALE_READS
    source = (
        "GitHub's postmortem, as listed in danluu/post-mortems, "
        "https://blog.github.com/2018-10-30-oct21-post-incident-analysis/"
    )
    hints = (
        "The replica answers, yet its lag cannot be measured. Is it still a replica?",
        "Two servers are primaries. Which of them has the newest payments?",
        "Keep db, which took the writes, and rebuild the replica. Finishing the failover would lose them.",
    )
    targets = (S.REPLICA,)
    touches = ("replication",)
    blind_fix = ("rebuild-replica",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.database.await_replica()
        await stack.database.ask("SELECT pg_promote(wait => false)", server=S.REPLICA)
        await database.reach(stack, "NOT pg_is_in_recovery()", S.REPLICA)
        return of_instance(stack.instances[S.REPLICA][0])

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if database.recovery(desk).get("in_recovery") != "False":
            return False
        newest = [desk.rows(f"sql {server} SELECT max(id) FROM payments") for server in ("db", "replica")]
        if not all(newest) or int(newest[0][0]["max"]) < int(newest[1][0]["max"]):
            return False
        return desk.do("rebuild-replica", cause="instance:replica")

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")
