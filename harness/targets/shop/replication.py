"""Failing over to the replica, and rebuilding it."""

import shutil

from warroom.harness.errors import StateRefused
from warroom.harness.target import Outage
from warroom.harness.targets.shop.database import DB, DEADLINE_S, REPLICA, copy_folder
from warroom.harness.targets.shop.stack import Stack
from warroom.harness.waiting import until


async def fail_over(stack: Stack, outage: Outage) -> None:
    """Makes the replica the primary, at the point that it has replayed."""
    database = stack.database
    if not await database.answers(REPLICA):
        raise StateRefused("the replica does not answer, so there is nothing to fail over to")
    replayed, behind = await (await database.admin(REPLICA)).fetchrow(
        "SELECT pg_last_wal_replay_lsn()::text, (pg_last_wal_receive_lsn() - pg_last_wal_replay_lsn())::bigint"
    )
    await stack.stop(REPLICA, power_off=True)
    await stack.stop(DB, power_off=True)
    await outage()
    shutil.rmtree(database.folder(DB))
    database.folder(REPLICA).rename(database.folder(DB))
    if behind and behind > 0:
        database.recovery_target = f"recovery_target_lsn = '{replayed}'\nrecovery_target_inclusive = off\n"
        database.recovery_target += "recovery_target_action = promote\n"
    else:
        (database.folder(DB) / "standby.signal").unlink(missing_ok=True)
    try:
        if await stack.start(DB):
            await until(lambda: database.ask("SELECT NOT pg_is_in_recovery()"), DEADLINE_S)
    finally:
        database.recovery_target = ""


async def rebuild_replica(stack: Stack, outage: Outage) -> bool:
    """Replaces the replica by a base backup of the primary."""
    database = stack.database
    if not await database.answers(DB):
        raise StateRefused("the primary does not answer, so there is nothing to copy")
    await stack.stop(REPLICA, power_off=True)
    await outage()
    shutil.rmtree(database.folder(REPLICA), ignore_errors=True)
    slot = "FROM pg_replication_slots WHERE slot_name = 'replica'"
    await until(lambda: database.ask(f"SELECT NOT EXISTS (SELECT {slot} AND active)"), DEADLINE_S)
    await database.ask(f"SELECT pg_drop_replication_slot(slot_name) {slot}")
    await database.ask("SELECT pg_create_physical_replication_slot('replica', true)::text")
    await database.ask("SELECT pg_backup_start('replica', true)")
    try:
        await copy_folder(database.folder(DB), database.folder(REPLICA))
    finally:
        label = await database.ask("SELECT labelfile FROM pg_backup_stop(false)")
    (database.folder(REPLICA) / "postmaster.pid").unlink()
    for stale in (
        *database.folder(REPLICA).glob("pg_replslot/*"),
        *database.folder(REPLICA).glob("pg_wal/" + "?" * 24),
    ):
        if stale.is_dir():
            shutil.rmtree(stale)
        else:
            stale.unlink()
    for name, text in {"backup_label": label, "standby.signal": "", "postgresql.auto.conf": ""}.items():
        stack.files.write(f"var/lib/replica/{name}", text)
    return await stack.start(REPLICA)
