"""A deployment's `price`."""

from decimal import Decimal
from typing import Any

from backstay.shared.money import TOKENS_PER_PRICE, UNITS, read_money
from backstay.shared.project import fields
from backstay.shared.project.problems import Place
from backstay.shared.release import Price

_HIGHEST = 1_000_000


def read_price(value: Any, place: Place) -> Price | None:
    checks = dict.fromkeys(("input", "cached", "output"), _for_one_token)
    found = fields.read_fields(value, place, checks, required=("input", "output"))
    if "input" not in found or "output" not in found:
        return None
    return Price(**{"cached": found["input"]} | found)


def units_in(value: Any) -> int | None:
    # A float's repr is the decimal that was written, at the 13 digits that a price can have.
    text = f"{Decimal(repr(value)):f}" if isinstance(value, float) else str(value)
    return read_money(text)


def _for_one_token(value: Any, place: Place) -> int | None:
    units = units_in(value)
    if units is None or units > _HIGHEST * UNITS:
        place.report(
            f"{place.label} is not a price. Write what a million tokens cost, as a number "
            f"from 0 to {_HIGHEST} with up to 6 decimals."
        )
        return None
    return units // TOKENS_PER_PRICE
