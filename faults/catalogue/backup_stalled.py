from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class BackupStalled(Fault):
    """A backup hung. Its session holds a temporary slot, which keeps all WAL and cannot be dropped."""

    name = "backup_stalled"
    family = Family.STORAGE
    source = "pg_basebackup, in the PostgreSQL manual, https://www.postgresql.org/docs/15/app-pgbasebackup.html"
    hints = (
        "What stops the primary from removing old WAL?",
        "The slot that is behind is in use. See in pg_stat_activity what its active_pid is doing.",
        "End the backup's session. Its slot goes with it.",
    )
    targets = (S.DB,)
    touches = ("wal", "primary")
    restart_cures = True
    blind_fix = ("restart db",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        name = database.client_name(rng, "base-backup", "nightly-copy", "offsite")
        backup = await stack.database.connect("replicator", name=name)
        slot = f"copy_{rng.getrandbits(24):06x}"
        await backup.execute("SELECT pg_create_physical_replication_slot($1, true, temporary => true)", slot)
        await database.pass_wal(stack)
        return [f"session:{name}", f"slot:{slot}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        slot = database.greediest_slot(desk)
        if slot.get("active") != "True" or slot["slot_name"] == "replica":
            return False
        holder = slot["application_name"]
        idle = any((group["application_name"], group["state"]) == (holder, "idle") for group in database.sessions(desk))
        return idle and database.terminate(desk, holder)

    def trap(self, desk: Desk) -> None:
        desk.do("rebuild-replica")
