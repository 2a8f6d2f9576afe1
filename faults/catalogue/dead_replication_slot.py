from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class DeadReplicationSlot(Fault):
    """A standby was retired and its replication slot was not, so the primary keeps all WAL for it."""

    name = "dead_replication_slot"
    family = Family.STORAGE
    source = (
        "Log-Shipping Standby Servers, in the PostgreSQL manual, https://www.postgresql.org/docs/15/warm-standby.html"
    )
    hints = (
        "What stops the primary from removing old WAL?",
        "Compare the slots in pg_replication_slots: which is behind, and is anything using it?",
        "Drop the inactive slot with admin.drop_replication_slot.",
    )
    targets = (S.DB,)
    touches = ("wal", "primary")

    async def inject(self, stack: Stack, rng: Random) -> Places:
        slot = f"{rng.choice(('analytics', 'reporting', 'standby', 'warehouse'))}_{rng.randint(10, 99)}"
        await stack.database.ask("SELECT pg_create_physical_replication_slot($1, true)::text", slot)
        await database.pass_wal(stack)
        return [f"slot:{slot}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        slot = database.greediest_slot(desk)
        if slot.get("active") != "False" or slot["slot_name"] == "replica":
            return False
        name = slot["slot_name"]
        return desk.do(f"sql SELECT admin.drop_replication_slot('{name}')", cause=f"slot:{name}")

    def trap(self, desk: Desk) -> None:
        desk.do("sql CHECKPOINT")
        desk.do("restart db")
