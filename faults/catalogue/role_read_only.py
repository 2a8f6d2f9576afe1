from random import Random

from warroom.faults.catalogue import _database as database
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_settings
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import DATABASE

_SETTING = "default_transaction_read_only"
_OVERRIDES = (
    "sql SELECT setrole::regrole::text AS role, datname, setconfig "
    "FROM pg_db_role_setting LEFT JOIN pg_database ON oid = setdatabase"
)


class RoleReadOnly(Fault):
    """For a maintenance window, the role of payments was made read-only by default, and nobody undid it.

    The setting outranks the server's, and a session keeps it until it ends.
    """

    name = "role_read_only"
    family = Family.WRITES_FAIL
    source = "ALTER ROLE, in the PostgreSQL manual, https://www.postgresql.org/docs/15/sql-alterrole.html"
    hints = (
        "Payments is told that its transaction is read-only. Is the server?",
        "A role can have settings of its own, for one database or for all: see pg_db_role_setting.",
        "ALTER ROLE payments_app ... RESET default_transaction_read_only, then end its old sessions.",
    )
    targets = (S.PAYMENTS,)
    touches = ("role:payments",)
    par = 2
    blind_fix = ("sql ALTER ROLE payments_app RESET ALL", "restart payments")
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        scope = rng.choice(("", f"IN DATABASE {DATABASE} "))
        job = await policies.impose(
            self, stack, rng, Policy(S.DB, sql=f"ALTER ROLE payments_app {scope}SET {_SETTING} = on")
        )
        await stack.database.end_sessions("usename = 'payments_app'")
        return ["role:payments_app", *of_settings(S.DB, _SETTING), *job]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "in a read-only transaction" not in desk.errors("payments"):
            return False
        for row in desk.rows(_OVERRIDES):
            if f"{_SETTING}=on" in row["setconfig"]:
                scope = f"IN DATABASE {row['datname']} " if row["datname"] else ""
                policies.pause(desk, "db", _SETTING)
                desk.do(f"sql ALTER ROLE {row['role']} {scope}RESET {_SETTING}")
                return database.terminate(desk, row["role"], "usename")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("failover")
        desk.do("rebuild-replica")
