from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, version_step
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_BLANK = "password_hash = ''"


class SecretsBlanked(Fault):
    """A migration blanked most customers' password hashes. Undoing its release brought none of them back.

    Of the table's two copies, only the one from before the migration holds them.
    """

    name = "secrets_blanked"
    family = Family.LOGINS_FAIL
    source = "Cloudflare's postmortem, as listed in danluu/post-mortems, https://blog.cloudflare.com/cloudflare-incident-on-january-24th-2023/"
    hints = (
        "Too many customers get their password wrong. What does auth compare it with?",
        "Look at the customers table, and at which other tables the database has.",
        "Copy password_hash back from the copy of customers that has no blanks.",
    )
    targets = (S.AUTH,)
    touches = ("customers", "release:auth")
    blind_fix = ("rollback auth",)
    can_be_buried = False

    async def inject(self, stack: Stack, rng: Random) -> Places:
        before, after = (f"customers_copy_{number:04x}" for number in rng.sample(range(2**16), 2))
        await stack.sql(
            f"SET ROLE shop_owner; CREATE TABLE {before} AS TABLE customers;"
            f"UPDATE customers SET {_BLANK} WHERE id % {rng.randint(20, 40)} <> 0;"
            f"CREATE TABLE {after} AS TABLE customers"
        )
        releases = stack.releases[S.AUTH]
        running, anchor = releases.current, "\nservice = Service()\n"
        migration = f'MIGRATION = "UPDATE customers SET {_BLANK} WHERE NOT migrated"\n'
        withdrawn = releases.cut({anchor: migration + anchor}, version_step(rng))
        stack.record_deploy(withdrawn, release_note(rng))
        stack.record_deploy(running, "Roll back")
        return [*of_release(withdrawn), "table:customers"]

    @staticmethod
    def _blanks(desk: Desk, table: str) -> str | None:
        return desk.find(r"(?m)^\d+$", desk.look(f"sql SELECT count(*) FROM {table} WHERE {_BLANK}"))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if desk.alerting(service="gateway") or not desk.customers_are_turned_away:
            return False
        # Those who could not log in go on with no token.
        if "wrong name or password" not in desk.errors("auth") or "malformed token" not in desk.errors("auth"):
            return False
        if cls._blanks(desk, "customers") in (None, "0"):
            return False
        for row in desk.rows("sql SELECT tablename FROM pg_tables WHERE tablename LIKE 'customers_%' ORDER BY 1"):
            if (copy := row.get("tablename")) and cls._blanks(desk, copy) == "0":
                repair = f"sql UPDATE customers c SET password_hash = b.password_hash FROM {copy} b WHERE b.id = c.id"
                desk.do(repair, cause="table:customers")
                return not desk.observation.error
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("rollback auth")
