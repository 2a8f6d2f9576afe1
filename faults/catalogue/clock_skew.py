from random import Random

from warroom.faults.catalogue import _instances
from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack
from warroom.services.conventions import CLOCK_FILE


class ClockSkew(Fault):
    """One auth instance's clock is minutes behind, so it takes its peers' fresh tokens to be from the future."""

    name = "clock_skew"
    family = Family.LOGINS_FAIL
    source = "Why validate that 'iat' is not in the future?, in PyJWT's tracker, https://github.com/jpadilla/pyjwt/issues/190"
    hints = (
        "Some good tokens are refused. Read auth's reason, and which instance gives it.",
        "Tokens do not come from the future. One machine's clock is behind, and a restart does not set it.",
        "Set the weight of that auth instance to 0.",
    )
    targets = (S.AUTH,)
    touches = ("instances:auth", "process:auth")
    blind_fix = ("weight auth 1 0",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        instance = await _instances.one_of_several(stack, S.AUTH, rng)
        stack.files.write(f"{CLOCK_FILE}.{instance.name}", str(-rng.randint(600, 2400)))
        await stack.stop(S.AUTH, [instance])
        await stack.start(S.AUTH, [instance])
        return [f"instance:{instance.name}", f"process:{instance.name}"]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if desk.replicas("auth") < 2:
            return False
        behind = desk.find(r"(auth-\d) .*token issued \d+ s in the future", desk.errors("auth"))
        serving = _instances.serving(desk, "auth") if behind else {}
        return behind is not None and behind in serving and len(serving) > 1 and _instances.drain(desk, behind)

    def trap(self, desk: Desk) -> None:
        desk.do("restart auth")
