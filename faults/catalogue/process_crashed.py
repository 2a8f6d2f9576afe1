from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class ProcessCrashed(Fault):
    """A service's process was killed, and nothing started it again."""

    name = "process_crashed"
    family = Family.UPSTREAM_ERRORS
    source = "AppNexus's postmortem, as listed in danluu/post-mortems, https://web.archive.org/web/20250505112812/https://medium.com/xandr-tech/2013-09-17-outage-postmortem-586b19ae4307"
    hints = (
        "Which service does not answer at all?",
        "See whether {target} has a process, and whether it could start.",
        "Restart {target}.",
    )
    targets = (S.AUTH, S.PAYMENTS, S.GATEWAY)
    touches = ("process:{target}",)
    restart_cures = True
    blind_fix = ("restart {target}",)
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        instance = rng.choice(stack.instances[self.target])
        await stack.stop(self.target, [instance])
        return of_instance(instance)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in cls.targets:
            if desk.alerting("ServiceDown", service):
                running = [row["instance"] for row in desk.rows(f"ps {service}") if "app.py" in row["command"]]
                for number in range(1, desk.replicas(service) + 1):
                    if f"{service}-{number}" not in running:
                        return desk.do(f"restart {service}", cause=f"instance:{service}-{number}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do(f"scale {self.target} {desk.replicas(self.target) + 1}")

    def second_repair(self, desk: Desk) -> None:
        replicas = desk.replicas(self.target)
        desk.do(f"scale {self.target} 0")
        desk.do(f"scale {self.target} {replicas}")
