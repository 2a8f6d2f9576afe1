from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_GRANTS = (("INSERT", "payments"), ("INSERT", "ledger_entries"), ("SELECT", "ledger_entries"))


class GrantRevoked(Fault):
    """An access review took away a table privilege that payments needs."""

    name = "grant_revoked"
    family = Family.WRITES_FAIL
    source = "REVOKE, in the PostgreSQL manual, https://www.postgresql.org/docs/15/sql-revoke.html"
    hints = (
        "Read the error that payments gets from the database.",
        "No release changed these queries. What may the role payments_app do on that table?",
        "GRANT the missing privilege on the table in the error to payments_app.",
    )
    targets = (S.PAYMENTS,)
    touches = ("grants",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        privilege, table = rng.choice(_GRANTS)
        job = await policies.impose(
            self, stack, rng, Policy(S.DB, sql=f"REVOKE {privilege} ON {table} FROM payments_app")
        )
        return ["role:payments_app", f"table:{table}", *job]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        table = desk.find(r"permission denied for table (\w+)", desk.errors("payments"))
        if table is None:
            return False
        held = desk.look(
            f"sql SELECT privilege_type FROM pg_class, aclexplode(relacl) "
            f"WHERE relname = '{table}' AND grantee = 'payments_app'::regrole"
        )
        missing = [privilege for privilege in ("SELECT", "INSERT") if privilege not in held]
        if not missing:
            return False
        policies.pause(desk, "db", f"{table} FROM payments_app")
        repair = f"sql GRANT {', '.join(missing)} ON {table} TO payments_app"
        return desk.do(repair, cause=f"table:{table}")

    def trap(self, desk: Desk) -> None:
        desk.do("rollback payments")

    def second_repair(self, desk: Desk) -> None:
        desk.do("sql GRANT SELECT, INSERT ON payments, ledger_entries TO payments_app")
