"""Money as whole numbers, so that no sum is ever rounded.

The unit is 10^-12 of the currency. A price for a million tokens has at most six decimals, so one
token costs a whole number of units.
"""

import re

_PLACES = 12
UNITS: int = 10**_PLACES
TOKENS_PER_PRICE = 10**6

_DECIMAL = re.compile(r"([0-9]{1,15})(?:\.([0-9]{1,6})0{0,30})?")


def read_money(text: str) -> int | None:
    """None unless it is a plain decimal, with up to 15 digits before the point and 6 after."""
    found = _DECIMAL.fullmatch(text)
    return int(found[1] + (found[2] or "").ljust(_PLACES, "0")) if found else None


def write_money(units: int) -> str:
    whole, part = divmod(units, UNITS)
    return f"{whole}.{part:0{_PLACES}}".rstrip("0").removesuffix(".")
