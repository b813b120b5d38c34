"""A budget, as users write it and as the release stores it."""

from decimal import Decimal
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct, structs

from backstay.shared.limits import MAX_BUDGET_COST, MAX_BUDGET_COUNT, MAX_WAIT_SECONDS
from backstay.shared.money import UNITS

if TYPE_CHECKING:
    from backstay.internal.store.v1 import log_pb2

_Count = Annotated[int, Meta(ge=1, le=MAX_BUDGET_COUNT)]


class Budget(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The most that a run and all its descendants may use."""

    seconds: Annotated[float, Meta(gt=0, le=MAX_WAIT_SECONDS)] | None = None
    attempts: _Count | None = None
    tool_calls: _Count | None = None
    children: _Count | None = None
    parallel: _Count | None = None
    tokens: _Count | None = None
    cost: Annotated[float, Meta(gt=0, le=MAX_BUDGET_COST)] | None = None


def narrow(terms: "log_pb2.Budget", budget: Budget) -> None:
    """Lowers each of the terms to what the budget allows."""
    before = {field.name: amount for field, amount in terms.ListFields()}
    for name, amount in structs.asdict(budget).items():
        if amount is not None:
            most = int(Decimal(repr(amount)) * UNITS) if name == "cost" else amount
            setattr(terms, name, min(most, before.get(name, most)))
