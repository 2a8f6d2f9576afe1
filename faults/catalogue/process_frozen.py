import signal
from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault, Order
from warroom.faults.places import Places, of_instance
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack


class ProcessFrozen(Fault):
    """A process was stopped by a signal and never resumed. It keeps its port, so callers connect and then wait."""

    name = "process_frozen"
    family = Family.UPSTREAM_ERRORS
    source = "Google's postmortem, as listed in danluu/post-mortems, https://status.cloud.google.com/incidents/mREMLwZFe3FuLLn3zfTw"
    hints = (
        "Calls to one instance time out, and it logs nothing.",
        "{target} has its process. What state is it in?",
        "Restart {target}.",
    )
    targets = (S.AUTH, S.PAYMENTS)
    touches = ("process:{target}",)
    restart_cures = True
    blind_fix = ("restart {target}",)
    order = Order.LAST

    async def inject(self, stack: Stack, rng: Random) -> Places:
        instance = rng.choice(stack.instances[self.target])
        [process] = (each for each in stack.processes.live() if each.program.name == instance.name)
        await stack.runtime.signal(instance.name, signal.SIGSTOP)
        return [*of_instance(instance), f"process:{process.pid}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        for service in cls.targets:
            if desk.alerting("ServiceDown", service):
                for row in desk.rows(f"ps {service}"):
                    if row["state"] == "stopped" and "app.py" in row["command"]:
                        return desk.do(f"restart {service}", cause=f"instance:{row['instance']}")
        return False

    def trap(self, desk: Desk) -> None:
        desk.do("rollback gateway")
