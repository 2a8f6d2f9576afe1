from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class PrimaryCorrupt(Fault):
    """A disk error damaged the primary's control file, so it cannot start. The replica has every write."""

    name = "primary_corrupt"
    family = Family.WRITES_FAIL
    source = "pg_resetwal, in the PostgreSQL manual, https://www.postgresql.org/docs/15/app-pgresetwal.html"
    hints = (
        "The primary is down. What did it say when it last tried to start?",
        "No setting will mend its files. Has the replica replayed all that it received?",
        "Fail over, then rebuild the replica.",
    )
    targets = (S.DB,)
    touches = ("primary", "replication")
    par = 2
    blind_fix = ("failover", "rebuild-replica")
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await stack.database.await_replica()
        await stack.stop(S.DB)
        with (stack.database.folder(S.DB) / "global/pg_control").open("r+b") as control:
            control.seek(rng.randrange(32, 128))  # Past the version, and within what the checksum covers.
            control.write(rng.randbytes(32))
        await stack.start(S.DB)
        return of_instance(stack.instances[S.DB][0])

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "incorrect checksum in control file" not in database.log_tail(desk):
            return False
        # The primary's last record, its shutdown checkpoint, may be left over. A payment would take more bytes.
        replayed = "sql replica SELECT pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn() < 256 AS caught_up"
        if "True" not in desk.look(replayed):
            return False
        return desk.do("failover", cause="instance:db") and desk.do("rebuild-replica")

    def trap(self, desk: Desk) -> None:
        desk.do("restart db")
