from random import Random

from warroom.faults.catalogue import _cpu
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.names import helper_names
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.releases import Sidecar
from warroom.harness.targets.shop.stack import Stack

_SIDECAR = '''"""Runs beside each instance whose release lists it in SIDECARS, with the pause between flushes."""

import sys
import time

pause_s = float(sys.argv[1])
pending = []
while True:
    pending.clear()
    if pause_s:
        time.sleep(pause_s)
'''
_GUILTY = r"^\+SIDECARS"


class SidecarSpins(Fault):
    """A release brings a sidecar that polls with no pause. Killed, it comes back when its instance next starts."""

    name = "sidecar_spins"
    family = Family.CPU
    source = "Amazon's postmortem, as listed in danluu/post-mortems, https://aws.amazon.com/message/680342/"
    hints = (
        "Which process of {target} uses the CPU, and who starts it?",
        "The busy script says that a release lists it. Killing it helps until the next restart.",
        "Find the release of {target} that adds SIDECARS, and revert that hunk.",
    )
    targets = (S.GATEWAY, S.AUTH, S.PAYMENTS)
    touches = ("release:{target}", "process:{target}")
    blind_fix = ("rollback {target}",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        [name] = helper_names(stack, rng, 1, self.target)
        listing = f'SIDECARS = {{"{name}": ["0"]}}\n'
        anchor = "\nservice = Service()\n"
        release = await ship(
            stack, self.target, rng, release_note(rng), {anchor: listing + anchor}, (Sidecar(name, _SIDECAR, ("0",)),)
        )
        sidecars = [each for each in stack.processes.live() if each.program.name.startswith(name)]
        names, pids = [each.program.name for each in sidecars], [each.pid for each in sidecars]
        return [*of_release(release), f"process:{name}", *(f"process:{each}" for each in (*names, *pids))]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        busy = _cpu.busiest(desk)
        if busy is None or "SIDECARS" not in busy.script:
            return False
        return desk.roll_back(busy.service, _GUILTY)

    def trap(self, desk: Desk) -> None:
        for row in desk.rows(f"ps {self.target}"):
            if row["state"] == "running" and "/opt/tools/" in row["command"]:
                desk.do(f"kill {row['pid']}")
