"""The day's exchange rates, which come from the provider and are kept in the cache."""

import orjson

from warroom.services.common.ledger import BASE_CURRENCY
from warroom.services.payments.pricing import PAR_PPM
from warroom.services.payments.wiring import cache, provider, service


async def rate_ppm(currency: str, now: int) -> int:
    if currency == BASE_CURRENCY:
        return PAR_PPM
    kept = await cache("GET", cache.key(f"rate:{currency}"))
    quote = orjson.loads(kept) if kept else None
    if quote is None or now >= quote["valid_until"]:
        quotes = await provider.get("fetch rates", f"/rates?at={now}")
        quote = next(each for each in quotes if each["currency"] == currency)
        await cache("SET", cache.key(f"rate:{currency}"), orjson.dumps(quote))
        service.log.info(f"{currency} stands at {quote['rate_ppm']} ppm until {quote['valid_until']}")
    return int(quote["rate_ppm"])
