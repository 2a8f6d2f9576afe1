from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.faults.world import policies
from warroom.harness.targets.shop.jobs import Policy
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_TOO_FEW = {S.PAYMENTS: (0, 1), S.AUTH: (0,)}


class RoleConnectionLimit(Fault):
    """The connection limit of a service's role was lowered below what one request needs."""

    name = "role_connection_limit"
    family = Family.CONNECTIONS
    source = "CREATE ROLE, in the PostgreSQL manual, https://www.postgresql.org/docs/15/sql-createrole.html"
    hints = (
        "Who refuses {target} a connection: its own pool, or the database?",
        "The server has free slots. Look at rolconnlimit in pg_roles.",
        "ALTER ROLE {target}_app CONNECTION LIMIT -1.",
    )
    targets = tuple(_TOO_FEW)
    touches = ("connections", "role:{target}")
    blind_fix = ("sql ALTER ROLE {target}_app CONNECTION LIMIT -1",)
    can_recur = True

    async def inject(self, stack: Stack, rng: Random) -> Places:
        limit = f"ALTER ROLE {self.target}_app CONNECTION LIMIT {rng.choice(_TOO_FEW[self.target])}"
        job = await policies.impose(self, stack, rng, Policy(S.DB, sql=limit))
        await stack.database.end_sessions(f"usename = '{self.target}_app'")
        return [f"role:{self.target}_app", *job]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in cls.targets:
            if "too many connections for role" in desk.errors(service):
                roles = desk.rows("sql SELECT rolname, rolconnlimit FROM pg_roles WHERE rolconnlimit >= 0")
                if roles:
                    role = roles[0]["rolname"]
                    policies.pause(desk, "db", "CONNECTION LIMIT")
                    return desk.do(f"sql ALTER ROLE {role} CONNECTION LIMIT -1", cause=f"role:{role}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"scale {self.target} 3")

    def second_repair(self, desk: Desk) -> None:
        desk.do(f"sql ALTER ROLE {self.target}_app CONNECTION LIMIT 20")
