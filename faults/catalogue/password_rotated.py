from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_settings
from warroom.faults.world import credentials
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class PasswordRotated(Fault):
    """A role's database password was rotated, and its service still has the old one. It fails at its next reconnect."""

    name = "password_rotated"
    family = Family.WRITES_FAIL
    source = (
        "Travis CI's postmortem, as listed in danluu/post-mortems, "
        "https://www.traviscistatus.com/incidents/khzk8bg4p9sy"
    )
    hints = (
        "Read the error that {target} gets from the database.",
        "The change log says what happened to the credentials, and where the new ones are.",
        "Set db_password of {target} to the password in /etc/secrets.",
    )
    targets = (S.PAYMENTS, S.AUTH)
    touches = ("role:{target}",)
    blind_fix = ("sql ALTER ROLE {target}_app PASSWORD 'temporary-1'", "set {target} db_password temporary-1")

    async def inject(self, stack: Stack, rng: Random) -> Places:
        role, password = f"{self.target}_app", credentials.draw_secret(rng, f"{self.target}-")
        await credentials.issue_db_passwords(stack, {self.target: password})
        credentials.log_db_rotation(stack, self.target)
        await stack.database.end_sessions(f"usename = '{role}'")
        return [*of_settings(self.target, "db_password"), f"role:{role}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in cls.targets:
            if "password authentication failed" in desk.errors(service):
                issued = desk.setting(credentials.role_file(service), "PGPASSWORD")
                if issued and issued != desk.setting(SERVICES[service].config_path, "db_password"):
                    return desk.do(f"set {service} db_password {issued}", cause=f"config:{service}/db_password")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"restart {self.target}")

    def second_repair(self, desk: Desk) -> None:
        """Undoes the rotation."""
        old = desk.setting(SERVICES[self.target].config_path, "db_password")
        desk.do(f"sql ALTER ROLE {self.target}_app PASSWORD '{old}'")
