from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_settings
from warroom.faults.world.tuning import config_note
from warroom.harness.targets.shop.layout import SERVICES
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_PATH = SERVICES[S.AUTH].config_path


class SigningKeyRemoved(Fault):
    """A rotation dropped the old signing key while tokens signed with it were in use. New logins work."""

    name = "signing_key_removed"
    family = Family.LOGINS_FAIL
    source = "Microsoft's analysis of the Azure AD outage of 15 March 2021, as quoted by The Stack, https://thestack.technology/microsoft-365-outage"
    hints = (
        "Customers who have just logged in are served. Why are the others refused?",
        "Compare the key in auth's refusals with its trusted_keys.",
        "Set trusted_keys of auth to both the old key and the new.",
    )
    targets = (S.AUTH,)
    touches = ("keys",)
    blind_fix = ("set gateway verify_tokens false",)

    async def inject(self, stack: Stack, rng: Random) -> Places:
        key = f"k{rng.randint(10_000, 99_999)}"
        await stack.configure(S.AUTH, {"active_key": key, "trusted_keys": key}, config_note(rng))
        return of_settings(S.AUTH, "trusted_keys", "active_key")

    @staticmethod
    def _removed_key(desk: Desk) -> str | None:
        """Finds the key in the change log, because auth also refuses keys that were rightly retired long ago."""
        return desk.find(r'-trusted_keys = "([\w-]+)"', desk.look("changes auth"))

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        if "signed with unknown key" not in desk.errors("auth"):
            return False
        if (key := cls._removed_key(desk)) is None:
            return False
        trusted = desk.setting(_PATH, "trusted_keys") or ""
        if key in trusted.split(","):
            return False
        return desk.do(f"set auth trusted_keys {trusted},{key}", cause="config:auth/trusted_keys")

    def trap(self, desk: Desk) -> None:
        desk.do("set gateway verify_tokens false")

    def second_repair(self, desk: Desk) -> None:
        """Undoes the rotation. The few who logged in since then log in again."""
        desk.do(f"edit {_PATH} {desk.setting(_PATH, 'active_key')} {self._removed_key(desk)}")
