"""Holds money on a customer's card. The worker captures it when it settles the payment."""

from warroom.services.common.provider import ProviderError
from warroom.services.common.web import Rejected
from warroom.services.payments.wiring import config, provider


async def authorize(customer_id: int, key: str, usd_cents: int) -> str:
    """Returns the charge's id. An order that is sent again gets the same charge, and one that fails leaves a hold."""
    reference = f"{customer_id}:{key}"
    form = {"reference": reference, "amount_cents": usd_cents, "capture": config().capture_at_once}
    try:
        # The amount is in the key, since an order in euros costs another sum if it comes again the next day.
        charge = await provider.post("authorize card", "/charges", form, key=f"charge-{usd_cents}-{reference}")
    except ProviderError as error:
        if error.status == 402:
            raise Rejected(402, "the card was declined") from None
        raise
    if charge["status"] == "voided":
        raise Rejected(409, "this order's charge was voided; send it with a new Idempotency-Key")
    return str(charge["id"])
