from random import Random

from warroom.faults.catalogue import _cpu
from warroom.faults.decoys import IDLE_HELPER
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.names import helper_names
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import APPS
from warroom.harness.targets.shop.stack import Stack

# Neither makes a system call, in which the process could be caught asleep.
_LOOPS = (
    '''"""Started by hand, to page through an export."""

page = {"cursor": None, "has_more": True}
while page["has_more"]:
    cursor = page["cursor"]
''',
    '''"""Started by hand, to find a free shard."""

shard = 1
while shard % 64:
    shard = (shard + 2) % 4096
''',
)


class RogueProcess(Fault):
    """A script that someone started in an instance is stuck in a loop, beside others that are harmless."""

    name = "rogue_process"
    family = Family.CPU
    source = "Linux's postmortem, as listed in danluu/post-mortems, https://web.archive.org/web/20220320100036/https://lkml.org/lkml/2012/7/1/203"
    hints = (
        "Is it {target} itself that uses the CPU?",
        "List the processes of {target}, and read the script of the one that never sleeps.",
        "Kill that process by its pid.",
    )
    targets = APPS
    touches = ("process:{target}",)
    restart_cures = True
    blind_fix = ("restart {target}",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        owner = rng.choice(stack.instances[self.target]).name
        rogue, *innocents = helper_names(stack, rng, 3, self.target)
        for name in innocents:
            await stack.spawn(owner, name, IDLE_HELPER)
        process = await stack.spawn(owner, rogue, rng.choice(_LOOPS))
        return [f"process:{rogue}", f"process:{process.pid}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        busy = _cpu.busiest(desk)
        if busy is None or "Started by hand" not in busy.script:
            return False
        return desk.do(f"kill {busy.pid}", cause=f"process:{busy.pid}")

    def trap(self, desk: Desk) -> None:
        desk.do(f"scale {self.target} {desk.replicas(self.target) + 1}")

    def second_repair(self, desk: Desk) -> None:
        desk.do(f"restart {self.target}")
