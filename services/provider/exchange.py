"""The provider's exchange rates. It fixes one for each currency and day."""

from random import Random

PAR_PPM = 1_000_000
DAY_S = 86_400
_RANGES_PPM = {"EUR": (1_050_000, 1_150_000)}
CURRENCIES = tuple(_RANGES_PPM)


def rate_ppm(currency: str, at_s: int) -> int:
    """Returns how many millionths of a dollar one unit of the currency is worth on that day."""
    if currency not in _RANGES_PPM:
        return PAR_PPM
    return Random(f"{currency} {at_s // DAY_S}").randint(*_RANGES_PPM[currency])


def end_of_day(at_s: int) -> int:
    return (at_s // DAY_S + 1) * DAY_S
