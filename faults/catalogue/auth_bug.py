from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_release
from warroom.faults.shipping import release_note, ship
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_VERIFIED = '        return reply({"customer_id": orjson.loads(session)["customer_id"]})\n'
_BUGS = (
    '        return reply({"customer_id": orjson.loads(session)["name"]})\n',
    '        return reply({"customer_id": f"cus_{claims.customer_id:06d}", "cached": bool(session)})\n',
)
_GUILTY = r'^\+.*reply\(.*(?:\["name"\]|"cus_)'


class AuthBug(Fault):
    """A release of auth changes the form of the customer id that it hands out.

    Auth looks healthy, and payments, which cannot read the new form, takes the blame.
    """

    name = "auth_bug"
    family = Family.UPSTREAM_ERRORS
    source = "Metrist's postmortem, as listed in danluu/post-mortems, https://web.archive.org/web/20230927050430/https://metrist.io/blog/how-we-found-azures-unannounced-breaking-change/"
    hints = (
        "Payments is loud. Is it at fault, or is it being fed something bad?",
        "Payments cannot read the customer id. Which service supplies it?",
        "Find the auth release that changed what /verify returns, and revert that hunk.",
    )
    targets = (S.AUTH,)
    touches = ("release:auth", "process:auth")
    blind_fix = ("rollback auth",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        release = await ship(stack, self.target, rng, release_note(rng), {_VERIFIED: rng.choice(_BUGS)})
        return of_release(release)

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "invalid literal for int()" not in desk.errors("payments"):
            return False
        return desk.roll_back("auth", _GUILTY)

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway verify_tokens false")
