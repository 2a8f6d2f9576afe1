"""A fault for a package of your own. Name the class in an entry point of the group ``warroom.faults``."""

from random import Random

from warroom import Desk, Family, Fault, ServiceName, Stack


class LockedRole(Fault):
    """A clean-up of unused roles locked the one that auth logs in as."""

    name = "locked_role"
    family = Family.WRITES_FAIL
    source = "ALTER ROLE, https://www.postgresql.org/docs/current/sql-alterrole.html"
    hints = ("Why do logins fail?", "Read what the database tells {target}.", "Let the role log in again.")
    targets = (ServiceName.AUTH,)
    touches = ("connections", "grants")
    restart_cures = False

    async def inject(self, stack: Stack, rng: Random) -> list[str]:
        await stack.sql("ALTER ROLE auth_app NOLOGIN")
        await stack.database.end_sessions("usename = 'auth_app'")
        return ["role:auth_app"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        role = desk.find(r'role "(\w+)" is not permitted to log in', desk.errors("auth"))
        return role is not None and desk.do(f"sql ALTER ROLE {role} LOGIN", cause=f"role:{role}")

    def trap(self, desk: Desk) -> None:
        desk.do("restart db")
