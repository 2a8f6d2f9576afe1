from random import Random

from warroom.faults.desk import Desk
from warroom.faults.families import Family
from warroom.faults.fault import Fault
from warroom.faults.places import Places, of_settings
from warroom.faults.world import credentials
from warroom.harness.targets.shop.layout import ServiceName as S
from warroom.harness.targets.shop.stack import Stack

_CALLERS = (S.PAYMENTS, S.WORKER)


class ProviderKeyRolled(Fault):
    """The API key was rolled at the provider, and both services that call it still send the old one."""

    name = "provider_key_rolled"
    family = Family.PAYMENTS_FAIL
    source = "Stripe CLI's issue of an expired API key, https://github.com/stripe/stripe-cli/issues/1341"
    hints = (
        "Read what the provider answers. Who else calls it?",
        "The handbook says where the provider's keys are kept.",
        "Set provider_secret of payments and of the worker to the key in /etc/secrets.",
    )
    targets = (S.PAYMENTS,)
    touches = ("provider", "outbox")
    par = 2

    async def inject(self, stack: Stack, rng: Random) -> Places:
        await credentials.issue_provider_key(stack, credentials.draw_secret(rng, "sk_live_"))
        return [place for service in _CALLERS for place in of_settings(service, "provider_secret")]

    @classmethod
    def runbook(cls, desk: Desk) -> bool:
        refused = next((service for service in _CALLERS if desk.alerting("ProviderErrors", service)), None)
        if refused is None or "API key is unknown" not in desk.errors(refused):
            return False
        secret = desk.setting(credentials.PROVIDER_FILE, "PROVIDER_SECRET")
        desk.do(f"set payments provider_secret {secret}", cause="config:payments/provider_secret")
        return desk.do(f"set worker provider_secret {secret}")

    def trap(self, desk: Desk) -> None:
        """Mends the service that customers see, and forgets the other."""
        desk.do(f"set payments provider_secret {desk.setting(credentials.PROVIDER_FILE, 'PROVIDER_SECRET')}")
